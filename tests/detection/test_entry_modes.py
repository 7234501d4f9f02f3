import pytest

from cpc.detection.entry_modes import read_modes


@pytest.mark.parametrize(
    "column",
    [
        {
            "05": "chip",
            "07": "contactless",
            "90": "swipe",
            "80": "swipe",
            "01": "keyed",
            "81": "online",
            "10": "stored",
        },
        {"5": "chip", "2": "swipe", "1": "keyed", "10": "stored", "0": "unknown"},
        {"051": "chip", "901": "swipe", "010": "keyed", "100": "stored", "812": "online"},
        {"51": "chip", "901": "swipe", "10": "keyed", "102": "stored", "71": "contactless"},
        {"51": "chip", "21": "swipe", "10": "keyed"},
        {"0510": "chip", "9010": "swipe", "0120": "keyed"},
        {"5.0": "chip", "90.0": "swipe", "81 - Electronic commerce": "online"},
        {"CHIP": "chip", "FALLBACK": "swipe", "ECOM": "online", "TOKEN": "wallet", "COF": "stored", "": "unknown"},
        {"Chip Transaction": "chip", "Swipe Transaction": "swipe", "Online Transaction": "online"},
        {"chip_fallback": "swipe", "Contactless magstripe": "contactless", "card-on-file": "stored"},
        {"Apple Pay": "wallet", "e-commerce": "online", "Manual key entry": "keyed", "MAG STRIPE": "swipe"},
        {"KeyEntered": "keyed", "MagStripe": "swipe", "CardOnFile": "stored", "eCommerce": "online", "ICC": "chip"},
    ],
)
def test_words_and_codes_are_read(column):
    assert {value: mode.name.lower() for value, mode in read_modes(list(column)).items()} == column
