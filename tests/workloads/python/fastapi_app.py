"""A FastAPI application with numpy work, for uvicorn."""

import asyncio
import time

import fastapi
import numpy
import ringprof
from ringprof.asgi import RouteMiddleware
from work import spin

assert ringprof.configure(sample_rate=250)
app = fastapi.FastAPI()
app.add_middleware(RouteMiddleware)
router = fastapi.APIRouter()
mounted = fastapi.FastAPI()
app.mount("/v2", mounted)


def sort_numbers():
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        numpy.sort(numpy.random.rand(100_000))


@app.get("/sort/{name}")
async def sort(name: str):
    await asyncio.to_thread(sort_numbers)


@app.get("/turns/{name}")
async def turns(name: str):
    for _ in range(30):
        spin(0.7)
        await asyncio.sleep(0)


@mounted.get("/other/{name}")
async def other_turns(name: str):
    for _ in range(30):
        spin(1.1)
        await asyncio.sleep(0)


@router.get("/{name}")
def in_pool(name: str):
    spin(30)


app.include_router(router, prefix="/pool")
