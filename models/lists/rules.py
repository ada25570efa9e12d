"""The last stage of a list: rules that turn a ranking into what is shown."""

from tastegraph.models.lists.ranker import Scored


def cut_to_page(ranking: Scored, k: int, *, is_partial: bool = False) -> tuple[Scored, bool]:
    """The first `k`, and whether there may be a next page. `is_partial` says that some candidates were not tried."""
    return ranking.take(slice(k)), len(ranking.items) + is_partial > k
