"""Random writes, replays, deletes, hides and reads on two replicas with the cache on, beside plain dictionaries."""

import json
import random
import time
from urllib.parse import quote

import pytest

from tastegraph.app.domain.values import format_timestamp, read_timestamp
from tests.app.conftest import ok, predict, stored

USERS = [196, "196", "007", "7", "a/b", "Zoë"]
ITEMS = [7, "007", "x/y?z", "=1+1", " padded ", "Ünï", "i1", "i2", "i3"]
CATEGORIES = ["a", "b", "c"]


class Shop:
    def __init__(self, site, rng):
        self.site, self.rng, self.replicas = site, rng, (site.client(), site.client())
        self.ratings, self.users, self.items = {}, set(), {}
        self.sent, self.deleted_at = [], {}

    @property
    def api(self):
        return self.rng.choice(self.replicas)

    def pick(self, ids):
        return str(self.rng.choice(ids))

    def rows(self):
        """Some are of now, some are old, and some have been sent before."""
        choose, now = self.rng.choice, time.time_ns() // 1000
        self.sent += [
            {
                "user": choose(USERS),
                "item": choose(ITEMS),
                "rating": choose([-2, 0, 0.25, 2]),
                "timestamp": format_timestamp(choose([1, 2, now - 1, now, now])),
            }
            for _ in range(4)
        ]
        return self.sent[-4:] + self.rng.choices(self.sent, k=self.rng.randrange(3))

    def note(self, rows):
        before = dict(self.ratings)
        for row in rows:
            user, item = pair = str(row["user"]), str(row["item"])
            dated = read_timestamp(row["timestamp"])
            if any(dated <= self.deleted_at.get(each, 0) for each in (pair, (user, None), (None, item))):
                continue
            self.users.add(user)
            self.items.setdefault(item, {"categories": [], "hidden": False})
            if dated >= self.ratings.get(pair, (0, 0))[1]:
                self.ratings[pair] = row["rating"], dated
        return sum(before.get(pair) != value for pair, value in self.ratings.items())

    def write_and_retry(self):
        rows = self.rows()
        assert ok(self.api.post("/ratings", json=rows)) == {"accepted": len(rows), "changed": self.note(rows)}
        assert ok(self.api.post("/ratings", json=rows))["changed"] == 0

    def write_import(self):
        rows = self.rows()
        self.site.run("import", self.site.file("\n".join(map(json.dumps, rows)), "rows.jsonl"))
        self.note(rows)

    def write_item(self):
        item = self.pick(ITEMS)
        change = self.rng.choice([{"hidden": self.rng.random() < 0.5}, {"categories": self.rng.sample(CATEGORIES, 2)}])
        ok(self.api.patch(f"/items/{quote(item)}", json=change))
        self.items[item] = self.items.get(item, {"categories": [], "hidden": False}) | change

    def write_deletion(self):
        user, item, what = self.pick(USERS), self.pick(ITEMS), self.rng.choice(["rating", "rating", "user", "item"])
        self.deleted_at[user if what != "item" else None, item if what != "user" else None] = time.time_ns() // 1000
        if what == "rating":
            response = self.api.delete("/ratings", params={"user": user, "item": item})
            self.ratings.pop((user, item), None)
        else:
            side, id = (0, user) if what == "user" else (1, item)
            response = self.api.delete(f"/{what}s/{quote(id)}")
            self.ratings = {pair: value for pair, value in self.ratings.items() if pair[side] != id}
            self.users.discard(id) if what == "user" else self.items.pop(id, None)
        assert response.status_code == 204

    def check(self):
        user, item, k, category = (
            self.pick(USERS),
            self.pick(ITEMS),
            self.rng.choice([2, 20]),
            self.rng.choice([[], ["a"]]),
        )
        own = {pair[1]: value for pair, value in self.ratings.items() if pair[0] == user}
        assert sorted(stored(self.api, user=user)) == sorted(
            (user, rated, rating, format_timestamp(dated)) for rated, (rating, dated) in own.items()
        )
        assert self.api.get(f"/users/{quote(user)}").is_success == (user in self.users)
        item_known = any(pair[1] == item for pair in self.ratings) or bool(self.items.get(item, {}).get("categories"))
        answer = predict(self.api, user, item)
        assert (answer["user_known"], answer["item_known"]) == (bool(own), item_known)
        assert -2 <= answer["rating"] <= 2

        shown = {
            id for id, about in self.items.items() if not about["hidden"] and {*category} <= {*about["categories"]}
        }
        for url, eligible in (
            (f"/recommend/{quote(user)}", shown - own.keys()),
            (f"/similar/{quote(item)}", shown - {item} if item_known else set()),
        ):
            entries = ok(self.api.get(url, params={"k": k, "category": category}))["items"]
            assert len({entry["item"] for entry in entries} & eligible) == len(entries) == min(k, len(eligible))
            assert all(entry["categories"] == self.items[entry["item"]]["categories"] for entry in entries)


@pytest.mark.parametrize("seed", range(2))
def test_the_service_agrees_with_dictionaries(site, seed):
    site.settings["scale"] = "-2:2"
    shop = Shop(site, random.Random(seed))
    writes = [shop.write_and_retry, shop.write_item, shop.write_deletion, shop.write_import]
    for step in range(150):
        shop.rng.choices(writes, [4, 4, 6, 1])[0]()
        if step == 75:
            shop.write_and_retry()
            site.train()
        for _ in range(shop.rng.randrange(4)):
            shop.check()
