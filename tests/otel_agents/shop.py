"""The tools of the Python agents. `stock` rejects an unknown item, and `total` is broken."""


def stock(item: str) -> dict:
    """Return how many of an item are left."""
    if item != "bolt":
        raise ValueError(f"There is no item named {item}")
    return {"left": 12}


def total(order: str) -> int:
    """Return what an order costs."""
    return {"id": order}["lines"]
