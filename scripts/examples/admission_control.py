"""Admission control of a queue in continuous time (Puterman, Markov Decision Processes, 11.1)."""

import sparse_bellman as sb


def build_model(capacity=50, arrival_rate=0.9, service_rate=1.0, fee=10.0, discount_rate=0.01):
    def list_outcomes(length, action):
        if action == "admit":
            if length == capacity:
                return  # No outcomes: the action is unavailable.
            yield arrival_rate, length + 1, fee
        if length > 0:
            yield service_rate, length - 1, 0.0
        yield 1.0, length, -length  # A self-loop of rate 1 gives a reward per unit of time.

    return sb.MDP.from_function(
        list_outcomes,
        initial_states=[0],
        actions=["admit", "reject"],
        variable_names=["length"],
        is_continuous=True,
        discount_rate=discount_rate,
    )


if __name__ == "__main__":
    result = sb.optimize(build_model())
    print(result.to_dataframe().head(8))  # Admit below a threshold.
