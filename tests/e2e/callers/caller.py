"""For each line "METHOD URL" on stdin, makes one call with the requests library.

Prints the status, Shunt-Reason and Retry-After, or else the exception's name."""

import sys

import requests

session = requests.Session()
session.trust_env = False
for line in sys.stdin:
    method, url = line.split()
    try:
        answer = session.request(method, url, data=bytes(100_000) if method == "POST" else None)
        words = answer.status_code, *map(answer.headers.get, ["shunt-reason", "retry-after"])
    except requests.RequestException as error:
        words = [type(error).__name__]
    print(*filter(None, words), flush=True)
