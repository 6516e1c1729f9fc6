"""A Flask application, for gunicorn."""

import os

import flask
import ringprof
from ringprof.wsgi import RouteMiddleware
from work import spin

assert ringprof.configure(report_pid=True, sample_rate=250)
app = flask.Flask(__name__)
app.wsgi_app = RouteMiddleware(app.wsgi_app)


@app.get("/items/<int:number>")
def item(number):
    spin(23)
    return str(os.getpid())


@app.get("/stream/<name>")
def stream(name):
    def parts():
        spin(60)
        yield "done"

    return parts()
