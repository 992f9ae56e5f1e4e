"""A verdict of the gate in plain words, for the commands, MLflow, the reports and the web page alike.

A verdict is stored as its terse `reason`, which programs read too. The words are derived from that, so models that an
earlier ltr trained get them as well. A new kind of reason needs a row in `_PHRASES`; without one it is shown as it is.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Explanation:
    summary: str
    next_step: str  # empty where there is nothing to do
    evidence: list[str]  # a line for each statistic

    @property
    def evidence_lines(self) -> list[str]:
        if not self.evidence:
            return []
        return ["The gate's evidence (above 0 favours this model):", *(f"- {line}" for line in self.evidence)]

    @property
    def lines(self) -> list[str]:
        next_lines = [f"Next: {self.next_step}"] if self.next_step else []
        return [self.summary, *next_lines, *self.evidence_lines]

    def __str__(self) -> str:
        """As Markdown, which MLflow shows."""
        return "\n\n".join(self.lines)


@dataclass(frozen=True)
class _Phrase:
    """The sentences may name the pattern's groups, and the `baseline` and `where` of the reason's first statistic."""

    pattern: str
    meaning: str
    next_step: str = ""


_WAIT = "Train again when there is more data."
# Every row that matches has its say, since a reason can have several clauses.
_PHRASES = (
    # Passed
    _Phrase(r"^better: ", "It ranks better than {baseline} on held-out data."),
    _Phrase(
        r"^better: .*; .* against the cross-encoder, over",
        "It is also at least about as good as the cross-encoder, and far faster.",
    ),
    _Phrase(r"; search as a whole is ", "Search as a whole passed the gate too."),
    _Phrase(
        r"; the trees gain nothing from it",
        "LambdaMART gains nothing from the tuned encoder, so its trees stay as they were.",
    ),
    _Phrase(
        r"^the blend stays as it is",
        "It only turns the cross-encoder off, which probably ranks worse than the blend on your judgments.",
        "To try another cross-encoder, set models.cross_encoder in ltr.toml.",
    ),
    # Passed, but held back
    _Phrase(
        r"^it passed the gate, but promotion is paused",
        "It passed the gate, but automatic promotion has been paused since a rollback.",
        "Run `ltr resume` once the cause of the rollback is fixed.",
    ),
    _Phrase(
        r"^it passed the gate, but model \S+ was promoted by hand",
        "It passed the gate, but someone changed the live model by hand while it was training.",
        "Train again, to compare a challenger with what is live now.",
    ),
    # Refused on the evidence
    _Phrase(
        r"^clearly worse: (?!probes)",
        "It ranks clearly worse than {baseline}{where}.",
        "Look for broken tracking or bots in the latest clicks, and at any recent change to ltr.toml. "
        "`ltr ingest --undo` takes a bad file out of the log.",
    ),
    _Phrase(
        r"^clearly worse once fitted",
        "It passed on held-out data, but failed the last check, after it was fitted again on all the data.",
    ),
    _Phrase(
        r"^clearly worse[^:]*: probes",
        "Asked for a document by its name or its rare words, it finds it less well than {baseline} does.",
        "Check that clicks are tracked across the whole catalog, and not only in a part of it.",
    ),
    _Phrase(r"^probably worse: ", "It probably ranks worse than {baseline}, which serves now.", _WAIT),
    _Phrase(
        r"^not shown to be as good: .* lose under (?P<tolerance>[\d.]*\d)",
        "It only had to match {baseline}, but the data cannot yet rule out a loss of over {tolerance}.",
        _WAIT,
    ),
    _Phrase(r"^not shown to be better: ", "It is not measurably better than {baseline}: the gap could be chance."),
    _Phrase(r"; about (?P<times>[\d.]+) times the data", "", "Train again with about {times} times as much data."),
    _Phrase(r"; if there is any gain", "", "Nothing needs fixing. Any gain would take over 25 times the data to show."),
    _Phrase(
        r"^too small a gain",
        "It ranks better than {baseline}, but by too little to be worth a release.",
        f"Nothing needs fixing. {_WAIT}",
    ),
    _Phrase(
        r"^the staged index has no model that passed for (?P<task>[^;]+)",
        "A staged index needs a model for both searches and category pages, and none passed for {task}.",
        f"{_WAIT} Or take back your change to ltr.toml, and run `ltr index`.",
    ),
    # Refused for its data
    _Phrase(
        r"too little evidence: (?P<lack>[^;]+)",
        "There is too little evidence: {lack}.",
        "Add more clicks or judgments with `ltr ingest`, then train again.",
    ),
    _Phrase(
        r"(?P<rate>[\d.]+% of the latest searches have a click[^;]*); check the click tracking",
        "Click tracking looks broken: {rate}.",
        "Check that your site still sends its clicks, then train again.",
    ),
    _Phrase(
        r"(?P<share>\d+%) of the latest results shown are not in the index",
        "{share} of the latest results in the log have ids that are not in the index.",
        "Check that the log uses the catalog's ids, and that `ltr index` has seen the latest catalog.",
    ),
    _Phrase(
        r"further from their best match than earlier ones \(distance (?P<distance>[\d.]+)\)",
        "The latest queries match the catalog far less well than earlier ones "
        "(Kolmogorov-Smirnov distance {distance}, of at most 1).",
        "Check the queries' encoding and language, and the catalog's text.",
    ),
    _Phrase(
        r"list only their clicks(?:, and|:) (?P<obstacle>[^;]+)",
        "The log has clicks but not the results that were shown, and position bias cannot be removed: {obstacle}.",
        "Log each click's position, or better still every result shown.",
    ),
    _Phrase(
        r"^only (?P<share>\d+%) of the results were shown away",
        "Only {share} of the results were ever shown away from their usual position, so clicks cannot tell a good "
        "document from a good position.",
        "Vary the order for some visitors, then train again.",
    ),
    _Phrase(
        r"^nothing to learn from: left out (?P<count>[\d,]+) ",
        "There is nothing to learn from: {count} requests that name their own documents came without the admin key, "
        "so ltr cannot trust that their results were shown.",
        "Send the admin key with /rerank, and with searches that filter by id.",
    ),
    _Phrase(
        r"^nothing to learn from: (?P<count>[\d,]+) searches",
        "There is nothing to learn from: the log has {count} searches, but no visitor's click and no grade above 0.",
        "Send clicks to /feedback, or add clicks or judgments with `ltr ingest`.",
    ),
    _Phrase(
        r"^no clicked or relevant document is in the index",
        "None of the clicked or relevant documents is in the index.",
        "Check that the log and the judgments use the catalog's ids.",
    ),
    # Whatever the verdict
    _Phrase(
        r"; the labels are the cross-encoder's",
        "With no clicks or judgments yet, this first-day model learnt from the cross-encoder, and was judged by it.",
        "Train again once you have clicks or judgments.",
    ),
)

_TASKS = {"searches": "searches", "lists with no query": "category pages"}
_TASK = re.compile(rf"(?:^for|\. For) ({'|'.join(_TASKS)}), ")
_BASELINES = {
    "blend": "the blend (the untrained ranking)",
    "order shown": "the order that visitors were shown",
    "live index": "a model fitted without the change",
    "vector ranker as it is": "vector search before this tuning",
    "cross-encoder ranker as it is": "the cross-encoder before this tuning",
}
_MEASURES = {  # each one's name, and how a gain in it is written
    "click likelihood": ("How well it predicts held-out clicks (log-likelihood)", "{:+.3f}", " nats per query"),
    "page likelihood": ("How well it predicts held-out clicks (log-likelihood)", "{:+.3f}", " nats per visit"),
    "first-page value": ("Expected relevance of the top ten", "{:+.1%}", ""),
    "page value": ("Expected relevance of the top ten", "{:+.1%}", ""),
    "held-out nDCG": ("nDCG@10 on held-out judgments", "{:+.3f}", ""),
    "golden nDCG": ("nDCG@10 on golden judgments", "{:+.3f}", ""),
    "probes": ("Mean reciprocal rank of probes", "{:+.3f}", ""),
}
_GAIN = r"(?P<mean>[+-][\d.]+)(?: \((?P<low>\S+) to (?P<high>\S+)\))?"
_STATISTIC = re.compile(
    rf"(?P<measure>{'|'.join(_MEASURES)})(?P<where> (?:on|by) .+?)? {_GAIN} "
    r"against the (?P<baseline>.+?), over (?P<sample>[\d,]+ (?:generated queries|queries|visits))"
)
_CROSS_ENCODER_LOSS = re.compile(rf"on this catalog's judgments \(nDCG {_GAIN}\)")


def explain(reason: str) -> Explanation:
    """Why the gate decided as it did. Searches and category pages may each have a verdict."""
    lead, *labelled = _TASK.split(reason)
    if lead or not labelled:
        return _explain_one(reason)
    parts = {_TASKS[task]: _explain_one(text) for task, text in zip(labelled[::2], labelled[1::2], strict=True)}
    next_steps = dict.fromkeys(part.next_step for part in parts.values() if part.next_step)
    return Explanation(
        summary=" ".join(f"For {task}: {part.summary}" for task, part in parts.items()),
        next_step=" ".join(next_steps),
        evidence=[f"For {task}: {line}" for task, part in parts.items() for line in part.evidence],
    )


def explain_training(reason: str, model: str | None, *, promoted: bool) -> Explanation:
    """For a training that has just ended: what is live now comes first."""
    why = explain(reason)
    if promoted:
        outcome = f"Promoted: model {model} is live."
        choice = "A running service switches to it within seconds, and `ltr rollback` undoes that."
    elif model:
        outcome = f"Not promoted: search stays as it was, and model {model} is only stored."
        choice = f"To serve this model anyway, run `ltr promote {model}`."
    else:
        outcome = "Not promoted: search stays as it was, and no model was stored."
        choice = ""
    steps = (choice, why.next_step) if promoted else (why.next_step, choice)
    return Explanation(f"{outcome} {why.summary}", " ".join(filter(None, steps)), why.evidence)


def explain_stored(reason: str, *, passed: bool) -> Explanation:
    """For a past training, whose model may since have been promoted or rolled back."""
    why = explain(reason)
    outcome = "The gate passed this model." if passed else "The gate refused this model."
    return Explanation(f"{outcome} {why.summary}", why.next_step, why.evidence)


def _explain_one(reason: str) -> Explanation:
    statistics = list(_STATISTIC.finditer(reason))
    names = {"baseline": "its baseline", "where": ""}
    if statistics:
        names = {"baseline": _baseline(statistics[0]["baseline"]), "where": statistics[0]["where"] or ""}
    meanings, next_steps = [], []
    for phrase in _PHRASES:
        if found := re.search(phrase.pattern, reason):
            meanings.append(phrase.meaning.format_map(names | found.groupdict()))
            next_steps.append(phrase.next_step.format_map(names | found.groupdict()))
    evidence = [_statistic(each) for each in statistics]
    if loss := _CROSS_ENCODER_LOSS.search(reason):
        interval = f"confidence interval {loss['low']} to {loss['high']}"
        evidence.append(f"nDCG@10 of the cross-encoder: {loss['mean']} against the blend; {interval}")
    summary = " ".join(filter(None, meanings)) or f"The reason: {reason.removesuffix('.')}."
    return Explanation(summary, " ".join(filter(None, next_steps)), evidence)


def _baseline(name: str) -> str:
    return _BASELINES.get(name, f"the {name}")


def _statistic(found: re.Match[str]) -> str:
    name, form, unit = _MEASURES[found["measure"]]
    where = found["where"] or ""
    baseline = _baseline(found["baseline"]).partition(" (")[0]
    mean, low, high = (found[each] and form.format(float(found[each])) for each in ("mean", "low", "high"))
    line = f"{name}{where}: {mean}{unit} against {baseline}, over {found['sample']}"
    return f"{line}; confidence interval {low} to {high}" if low else line
