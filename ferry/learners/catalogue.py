"""The learners, by the name that a task file uses."""

from ferry.learners.td3 import td3

LEARNERS = {"td3": td3}
