"""The parts of `shunt status` that tests of traffic compare most often."""


def counts(agent, name):
    """(admitted, succeeded, failed)"""
    circuit = agent.circuit(name)
    return circuit["admitted"], circuit["succeeded"], circuit["failed"]


def refusals(agent, name):
    """By reason, without the reasons that never applied."""
    return {reason: count for reason, count in agent.circuit(name)["refused"].items() if count}


def endpoint(agent, name):
    """The circuit's only endpoint."""
    only, = agent.circuit(name)["endpoints"]
    return only


def assert_opened(agent, name, cause):
    """The only endpoint's breaker is open, for a cause that has these words."""
    only = endpoint(agent, name)
    assert only["state"] == "open" and cause in only["cause"], only
