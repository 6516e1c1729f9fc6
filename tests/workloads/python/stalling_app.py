"""A Flask application for gunicorn, in which one request stalls."""

import time

import flask
from ringprof.wsgi import RouteMiddleware
from work import spin

app = flask.Flask(__name__)
app.wsgi_app = RouteMiddleware(app.wsgi_app)


def refresh_prices() -> None:
    time.sleep(0.3)


@app.get("/cart/<int:number>")
def cart(number: int) -> str:
    spin(2)
    if number != 150:
        return ""
    start_ns = time.time_ns()
    refresh_prices()
    return f"{start_ns} {time.time_ns()}"


@app.get("/search/<int:number>")
def search(number: int) -> str:
    spin(3)
    return ""
