"""One prediction, taken apart."""

import numpy as np

from tastegraph.app.domain.answers import Edge, Explanation, Influence, Level, Node, Part, Subgraph
from tastegraph.app.live.view import View
from tastegraph.app.serving.scoring import as_written, because, predict
from tastegraph.models.config import ModelName
from tastegraph.models.data.history import History
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.lists import reasons

_RAISING_SHOWN, _LOWERING_SHOWN = 5, 3


def explain(view: View, user: str, item: str, model: ModelName, influence: bool) -> Explanation:
    predictor, keys = view.lists.predictor, (view.user_keys.get(user, UNKNOWN), view.item_keys.get(item, UNKNOWN))
    (prediction,) = predict(view, [(user, item)], model)
    names, guesses, weights = predictor.parts(np.array(keys[:1]), np.array(keys[1:]), model)
    distribution = _distribution(predictor, *keys)
    parts = [
        Part(model=name, rating=guess, weight=weight)
        for name, guess, weight in zip(names, guesses[:, 0], weights[:, 0], strict=True)
        if weight
    ]
    # All of that is from one state of the graph, since nothing has paused yet.
    found = reasons.for_rating(predictor, History(view.graph, keys[0]), keys[1], model)
    shown = [reason for reason in found[:_RAISING_SHOWN] if reason.effect > 0]
    shown += [reason for reason in found[-_LOWERING_SHOWN:] if reason.effect < 0]
    excerpt = reasons.excerpt(view.graph, *keys, [reason.item for reason in shown])
    subgraph = _subgraph(view, user, item, excerpt)
    if influence:
        effects = reasons.for_edges(predictor, excerpt, model)
        for edge, effect in zip(subgraph.edges, effects, strict=True):
            edge.effect = effect
    return Explanation(
        prediction=prediction,
        parts=parts or [Part(model="fallback", rating=prediction.rating, weight=1)],
        distribution=distribution,
        subgraph=subgraph,
        because=[Influence(**dict(because(view, reason)), effect=reason.effect) for reason in shown],
    )


def _distribution(predictor: Predictor, user: int, item: int) -> list[Level] | None:
    if (found := predictor.distribution(user, item)) is None:
        return None
    return [Level(rating=as_written(level), probability=each) for level, each in zip(*found, strict=True)]


def _subgraph(view: View, user: str, item: str, excerpt: reasons.Excerpt) -> Subgraph:
    """Other users appear by position alone. The names are unlike usual ids, so that none is mistaken for one."""
    nodes = [
        Node(id=f"user#{at}", kind="user", target=not at, label=None if at else user)
        for at in range(len(excerpt.users))
    ]
    for at, key in enumerate(excerpt.items):
        id, title = (item, None) if key == UNKNOWN else (view.items[key].id, view.items[key].title)
        nodes.append(Node(id=f"item#{at}", kind="item", target=not at, label=id, title=title))
    edges = [Edge(source=f"user#{u}", target=f"item#{i}", rating=as_written(rating)) for u, i, rating in excerpt.edges]
    return Subgraph(nodes=nodes, edges=edges)
