"""Importing this makes the stand-in fail, as CUDA does, in a fork of a process that started it."""

import os

import standin

started_in = []


def checked(method):
    def check(*args, **kwargs):
        started_in[:] = started_in or [os.getpid()]
        assert started_in == [os.getpid()], "started before the fork"
        return method(*args, **kwargs)

    return check


for name in ("__init__", "session"):
    setattr(standin.NumpyDevice, name, checked(getattr(standin.NumpyDevice, name)))
