"""Exact matches of identifiers and rare words stay above near misses, whatever a model thinks."""

import numpy as np

from ltr.index.evidence import EXACT
from ltr.ranking.candidates import Candidates
from ltr.ranking.legs.leg import PASSAGE
from ltr.ranking.quantity_match import CONTRADICTS, HAS
from ltr.runtime.arrays import Flags, Floats, Ints
from ltr.text.identifiers import Phrase, is_distinctive

RARE_WORD_DOCUMENTS = 3  # a word or code that so few candidates have is taken to name them
CHOSEN_SHARE = 0.05  # of a query's votes; a document with fewer is not what its visitors are after
_JUST_BELOW = 1e-3


def literal_scores(candidates: Candidates, literal: Phrase) -> Floats:
    """BM25 within tiers: exact in the title or id, exact elsewhere, inside a longer word, a synonym, the rest."""
    match = candidates.evidence.phrase_match(literal)
    tier = match.max(axis=1)
    if candidates.title_field is not None:
        tier += match[:, candidates.title_field] == EXACT
    tier = 2 * tier + candidates.has_all_terms
    within = candidates.leg_scores(PASSAGE) if PASSAGE in candidates.legs else candidates.bm25
    scores: Floats = within + tier * (within.max(initial=0) + 1)
    return scores


def protect_exact_matches(candidates: Candidates, scores: Floats) -> Floats:
    """Scores of minus infinity mark documents that are not being ranked."""
    if literal := candidates.query.literal:
        return _lifted(scores, candidates.evidence.phrase_match(literal).max(axis=1) == EXACT)
    scores = _lift_rare_word(candidates, scores)
    scores = _lift_rare_code(candidates, scores)
    scores = _hold_down_other_quantities(candidates, scores)
    return _hold_down_near_misses(candidates, scores)


def _lift_rare_word(candidates: Candidates, scores: Floats) -> Floats:
    """A surname typed alone is as exact as a code, and too rare in any log for a model to have learnt that."""
    if (term := candidates.query.lone_term) is None:
        return scores
    has_word = candidates.evidence.counts[..., candidates.evidence.slots[term]].sum(axis=1) > 0
    # With a synonym, the word is not the only way to say it.
    rare = has_word.sum() <= RARE_WORD_DOCUMENTS and not candidates.query.alternatives
    return _lifted(scores, has_word) if rare else scores


def _lift_rare_code(candidates: Candidates, scores: Floats) -> Floats:
    """`how to fix QX-7781` asks for the page that has the code, however popular the other pages on fixing are."""
    for exact in rare_code_matches(candidates):
        # In a long query, one code may weigh less than all the words that another document has.
        rivals = candidates.best(np.where(exact, 0, candidates.coverage))
        scores = _lifted(scores, exact & (candidates.coverage > rivals - 1e-9))
    return scores


def rare_code_matches(candidates: Candidates) -> list[Flags]:
    """For each code of the query that few documents have, which those are."""
    codes = filter(is_distinctive, candidates.query.model_numbers)
    matches = (candidates.evidence.phrase_match(code).max(axis=1) == EXACT for code in codes)
    return [exact for exact in matches if exact[: candidates.recalled].sum() <= RARE_WORD_DOCUMENTS]


def _lifted(scores: Floats, chosen: Flags) -> Floats:
    lifted = chosen & np.isfinite(scores)
    if not lifted.any():
        return scores
    gap = scores[~lifted].max(initial=-np.inf) - scores[lifted].min()
    return np.where(lifted, scores + max(gap + _JUST_BELOW, 0), scores)


def _hold_down_near_misses(candidates: Candidates, scores: Floats) -> Floats:
    """Put each near miss under every exact match that has at least the same other words of the query.

    For `iphone 15 case`, an iPhone 14 case goes under the iPhone 15 cases, but may stay over its charger.
    """
    for phrase in candidates.query.model_numbers:
        exact = (candidates.evidence.phrase_match(phrase).max(axis=1) == EXACT) & np.isfinite(scores)
        if not exact.any():
            continue
        in_phrase = np.isin(candidates.typed_slots, [candidates.evidence.slots[term] for term in phrase.terms])
        near = np.flatnonzero(candidates.has_term[:, in_phrase].any(axis=1) & ~exact & np.isfinite(scores))
        others = candidates.has_term[:, ~in_phrase].astype(np.float32)
        outranked = others[near] @ (1 - others[exact]).T == 0  # [near miss, exact match]
        scores = _held_under(scores, near, np.where(outranked, scores[exact], np.inf).min(axis=1))
    return scores


def _hold_down_other_quantities(candidates: Candidates, scores: Floats) -> Floats:
    """For `2 inch pipe`, a 1/2 in. pipe goes under every 2 in. one that has at least the same words of the query."""
    if not candidates.query.measures:
        return scores
    verdicts = candidates.quantity_matches
    is_ranked = np.isfinite(scores)
    exact = (verdicts == HAS).all(axis=0) & is_ranked
    if not exact.any():
        return scores
    other = np.flatnonzero((verdicts == CONTRADICTS).any(axis=0) & is_ranked)
    is_word = np.isin(candidates.typed_slots, [candidates.evidence.slots[term] for term in candidates.query.product])
    words = candidates.has_term[:, is_word].astype(np.float32)
    outranked = words[other] @ (1 - words[exact]).T == 0  # [other, exact]
    return _held_under(scores, other, np.where(outranked, scores[exact], np.inf).min(axis=1))


def hold_down_strangers(candidates: Candidates, scores: Floats) -> Floats:
    """However popular it is, a document with no word of the query goes under a nearer one whose title has them all.

    For `madden`, a football game goes under every Madden, unless the visitors who ask for that choose it.
    """
    if candidates.title_field is None or not candidates.query.sequence:
        return scores
    is_ranked = np.isfinite(scores)
    is_titled = candidates.matched[:, candidates.title_field].all(axis=1) & is_ranked
    if not is_titled.any():
        return scores
    is_stranger = (candidates.coverage == 0) & (scores >= scores[is_titled].min())
    for leg in candidates.listing_legs:
        is_stranger &= candidates.leg_scores(leg) < CHOSEN_SHARE
    strangers = np.flatnonzero(is_stranger)
    is_nearer = candidates.cosine[is_titled] >= candidates.cosine[strangers, None]  # [stranger, titled]
    return _held_under(scores, strangers, np.where(is_nearer, scores[is_titled], np.inf).min(axis=1))


def _held_under(scores: Floats, indices: Ints, ceilings: Floats) -> Floats:
    """The further over its ceiling one was, the closer under it it lands, so that they keep their order."""
    over = scores[indices] >= ceilings
    scores = scores.copy()
    scores[indices[over]] = ceilings[over] - _JUST_BELOW / (1 + scores[indices[over]] - ceilings[over])
    return scores
