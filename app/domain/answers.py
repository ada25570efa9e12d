"""The shapes of predictions, lists and explanations, as every interface returns them."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, Field

from tastegraph.models.registry import MODELS

if TYPE_CHECKING:
    Source = str
else:
    Source = Literal["auto", *MODELS, "starter", "fallback"]

Version = Annotated[int | None, Field(description="The active model version; null before any training.")]


class Prediction(BaseModel):
    user: str
    item: str
    rating: float
    interval: tuple[float, float] = Field(description="Holds the real rating 80% of the time.")
    like_probability: float = Field(description="The chance of a rating in the top 30% of the scale.")
    model: Source = Field(description="What really answered.")
    version: Version
    user_known: bool
    item_known: bool


class Because(BaseModel):
    item: str
    title: str | None
    rating: float = Field(description="The user's own rating of it.")


class SimilarItem(BaseModel):
    item: str
    score: float = Field(description="Orders this list, and means nothing outside it.")
    title: str | None
    categories: list[str]


class Similar(BaseModel):
    items: list[SimilarItem]


class ListedItem(SimilarItem):
    rating: float = Field(description="The predicted rating.")
    because: list[Because] | None = Field(
        None, exclude_if=lambda because: because is None, description="With `explain`: what raised it most."
    )


class Recommendations(BaseModel):
    user: str | None
    personalized: bool
    version: Version
    items: list[ListedItem]
    next_cursor: str | None = Field(description="Null when no item is left, and after 1,000 items.")


class Part(BaseModel):
    model: str
    rating: float
    weight: float


class Influence(Because):
    effect: float = Field(description="How much lower the prediction would be without this rating.")


class Node(BaseModel):
    id: str = Field(description="Names the node within this subgraph only.")
    kind: Literal["user", "item"]
    target: bool
    label: str | None = Field(description="The item's id, or the target user's. Other users have none.")
    title: str | None = None


class Edge(BaseModel):
    source: str
    target: str
    rating: float
    effect: float | None = Field(
        None, exclude_if=lambda effect: effect is None, description="With `influence`: as in `because`."
    )


class Subgraph(BaseModel):
    nodes: list[Node]
    edges: list[Edge]


class Level(BaseModel):
    rating: float
    probability: float


class Explanation(BaseModel):
    prediction: Prediction
    parts: list[Part] = Field(description="The prediction is their weighted sum.")
    distribution: list[Level] | None = Field(description="GC-MC's chance of each rating level, if it has a view.")
    subgraph: Subgraph
    because: list[Influence] = Field(description="From the rating that raises it most to the one that lowers it most.")
