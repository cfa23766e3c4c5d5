"""The results of Zhang, Ou and Choi (2026) as printed, by dataset, measure, method and factor."""


def _parse_rows(factors: tuple[int, ...], rows: dict[str, str]) -> dict[tuple[str, int], str]:
    return {
        (method, factor): value
        for method, values in rows.items()
        for factor, value in zip(factors, values.split(), strict=True)
    }


_POOLING_METHODS = ("strided", "cell_center", "nearest_exact", "max_pool", "majority")

PUBLISHED: dict[str, dict[str, dict[tuple[str, int], str]]] = {
    "bbbc038": {
        "regions": {("MatchDown-P", 8): "29668"},
        "lost": {("MatchDown-P", 8): "38"},
        # Table S3
        "lost %": _parse_rows(
            (2, 4, 8, 16),
            {
                "strided": "0.42 0.95 6.2 26.4",
                "cell_center": "0.42 0.69 5.3 26.2",
                "nearest_exact": "0.41 0.78 5.2 26.0",
                "max_pool": "0.23 0.43 1.3 7.4",
                "majority": "0.58 1.1 9.3 39.0",
            },
        ),
        # Table S4
        "large lost per 1,000": _parse_rows(
            (8,), dict(zip(_POOLING_METHODS, ["12.2", "4.4", "5.3", "1.6", "16.5"], strict=True))
        ),
        "reconstructed %": _parse_rows(
            (8,), dict(zip(_POOLING_METHODS, ["59.8", "96.7", "96.7", "60.3", "94.8"], strict=True))
        ),
    },
    "bbbc039": {
        # Table S9
        "labels lost %": _parse_rows(
            (8, 16, 24, 32),
            {'regions="labels"': "0.025 0.271 0.648 1.266", "greedy_rescue": "0.182 0.885 3.231 7.948"},
        ),
    },
    "coco": {"PQ": _parse_rows((2,), {"majority": "93.5", "MatchDown": "93.0"})},
}
