"""Flask-Limiter in memory, 5 a minute for each address. The argument `headers` turns its fields on."""

import os
import sys

from flask import Flask
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address

app = Flask(__name__)
limiter = Limiter(get_remote_address, app=app, storage_uri="memory://", headers_enabled="headers" in sys.argv)


@app.get("/login")
@limiter.limit("5 per minute")
def login() -> str:
    return "welcome\n"


app.run("127.0.0.1", int(os.environ["PORT"]))
