"""The shapes of predictions and lists, as every interface returns them."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

Version = Annotated[int | None, Field(description="The active model version; null before any training.")]


class Prediction(BaseModel):
    user: str
    item: str
    rating: float
    model: Literal["auto", "gcmc", "igmc", "starter", "fallback"] = Field(description="What really answered.")
    version: Version
    user_known: bool
    item_known: bool


class ListedItem(BaseModel):
    item: str
    score: float = Field(description="Orders this list, and means nothing outside it.")
    rating: float = Field(description="The predicted rating.")
    title: str | None
    categories: list[str]


class Recommendations(BaseModel):
    user: str
    personalized: bool
    version: Version
    items: list[ListedItem]
