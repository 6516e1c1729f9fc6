"""A Flask application whose views wait for each other, for gunicorn's gevent worker."""

import threading
import time

import flask
from gevent import monkey
from work import spin

app = flask.Flask(__name__)
block = monkey.get_original("time", "sleep")
kept = []


def take_turns():
    for _ in range(4):
        spin(6)
        kept.append(bytes(300_000))
        block(0.003)
        time.sleep(0.001)
    return "done"


def in_green_thread():
    spin(8)


@app.get("/search")
def search():
    return take_turns()


@app.get("/checkout")
def checkout():
    green = threading.Thread(target=in_green_thread, name="no thread of its own")
    green.start()
    green.join()
    return take_turns()
