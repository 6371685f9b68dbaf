"""Inventory control with lost sales: how much to order at each stock level."""

from scipy.stats import binom

import sparse_bellman as sb


def build_model(capacity=20, order_cost=8.0, holding_cost=0.5, shortage_cost=6.0, gamma=0.95):
    demands = list(enumerate(binom.pmf(range(9), 8, 0.4).tolist()))

    def list_orders(stock):
        return range(capacity - stock + 1)

    def list_outcomes(stock, order):
        for demand, probability in demands:
            remainder, shortage = max(stock + order - demand, 0), max(demand - stock - order, 0)
            cost = order_cost * (order > 0) + holding_cost * remainder + shortage_cost * shortage
            yield probability, remainder, cost

    return sb.MDP.from_function(list_outcomes, [0], list_orders, gamma, ["stock"], has_costs=True)


if __name__ == "__main__":
    result = sb.optimize(build_model())
    print(result.to_dataframe().head(8))  # An (s, S) policy: at low stock, order up to one level.
