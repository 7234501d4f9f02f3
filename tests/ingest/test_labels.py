import pytest

from cpc.ingest.values.labels import is_closed, is_declined, is_refund


@pytest.mark.parametrize(
    ("meaning", "column", "yes", "no", "unknown"),
    [
        (is_declined, "response code", "51;n7;05 do not honor;not approved", "00;000;87;approved - no error", "001;a1"),
        (is_declined, "status", "failed;voided", "succeeded;posted", "held;1"),
        (is_refund, "type", "refund;pos reversal;200000", "non-refundable purchase;preauth", "hotel deposit;credit"),
        (is_closed, "status", "closed;inactive;card expired", "active;not blocked;reopened", "expiring soon;k"),
    ],
)
def test_labels(meaning, column, yes, no, unknown):
    for labels, expected in ((yes, True), (no, False), (unknown, None)):
        assert {label: meaning(label, column) for label in labels.split(";")} == dict.fromkeys(
            labels.split(";"), expected
        )
