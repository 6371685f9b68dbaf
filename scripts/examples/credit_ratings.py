"""Default probabilities from a spreadsheet of one-year rating transitions, in percent."""

from pathlib import Path

import sparse_bellman as sb

SPREADSHEET = Path(__file__).resolve().parents[2] / "data" / "models" / "ratings.xlsx"


def build_model(path=SPREADSHEET):
    # The rounded rows sum to about 100, and the default state D has a column but no row.
    return sb.load(path, normalize_rows=True, terminal_states="D")


if __name__ == "__main__":
    ratings = build_model()
    table = sb.compute_hitting_times(ratings, "D").to_dataframe()
    table = table.rename(columns={"state": "rating", "values": "mean years to default"})
    for years in 1, 5, 10:
        table[f"default in {years} y"] = sb.reach_probability(ratings, "D", steps=years).values
    print(table.round(4).to_string(index=False))
