"""Plugins made of plain functions, which take no ``self``."""

from hostler import Plugin, Profile


def plugin(name="Mine", **members):
    wrapped = {key: staticmethod(v) if callable(v) else v for key, v in members.items()}
    return type(name, (Plugin,), wrapped)


def profile_with(*plugins, without=()):
    profile = Profile.default().without(*without)
    for each in plugins:
        profile = profile.with_plugin(each)
    return profile


def nodes_of(decisions):
    return {decision.pod.name: decision.node_name for decision in decisions.values()}
