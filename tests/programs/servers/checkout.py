"""A WSGI application whose every request keeps the collector busy, and leaks nothing."""


def application(_environ, start_response):
    basket = [[] for _ in range(20_000)]
    start_response("200 OK", [])
    return [f"ok {len(basket)}".encode()]
