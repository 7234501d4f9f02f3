"""The whole of detection, on an engine that already holds the rows."""

from dataclasses import replace

from cpc.detection import tip_wording
from cpc.detection.exposure import check_exploit_window
from cpc.detection.methods import SCAN, run_method
from cpc.detection.protocol import Method, Ranking, Settings
from cpc.detection.tips import Answer, Tip
from cpc.detection.wording import conclusion
from cpc.engine.base import Engine
from cpc.ingest.intake import Intake
from cpc.ingest.traceability import check_frauds_in_period, why_untraceable
lazy from cpc.detection.scan.tips.method import check_tip


def run_detection(engine: Engine, settings: Settings, intake: Intake | None = None, method: Method = SCAN) -> Ranking:
    """Rank the suspects in the engine's `transactions`, and conclude. Nothing in the result is masked yet.

    `intake` counts those transactions, and says what was set aside on the way. Without it, they are counted here.
    """
    if intake is None:
        intake = Intake({}, 0, rows=engine.count("transactions"), frauds=engine.count("transactions", "fraud"))
    is_scan, notes = method is SCAN, []
    if is_scan:
        check_frauds_in_period(engine)
    elif intake.frauds:
        check_exploit_window(engine, settings)
    if is_scan and settings.exploit_start:
        notes.append("scan finds the exploit's dates itself, so it did not use --exploit-start and --exploit-end.")
    ranking = run_method(method, engine, settings) if intake.frauds else Ranking.empty()

    # Finding nothing is a conclusion only where the data could have shown a breach.
    doubt = None if ranking.suspects["alert"].any() else why_untraceable(engine, intake, is_scan)
    notes += ranking.notes
    if doubt:
        notes.append(doubt)
    return replace(
        ranking,
        notes=notes,
        doubt=doubt,
        conclusion=doubt or conclusion(ranking.suspects, intake.frauds, intake.rows, ranking.evidence),
    )


def run_check(engine: Engine, settings: Settings, intake: Intake, tip: Tip) -> Answer:
    """Weigh one tip beside all that a search finds, and conclude. Nothing in the result is masked yet."""
    check_frauds_in_period(engine)
    answer = check_tip(engine, settings, tip)
    ranking, conclusion = answer.ranking, tip_wording.conclusion(tip, answer)
    doubt = why_untraceable(engine, intake, True) if ranking.leaks.is_empty() else None
    if not intake.frauds:
        doubt = "The data has no fraud at all. If your claims are in another file, pass it as --fraud-reports."
    if doubt:
        ranking, conclusion = replace(ranking, notes=[*ranking.notes, doubt]), f"{doubt} {conclusion}"
    return replace(answer, ranking=replace(ranking, doubt=doubt, conclusion=conclusion))
