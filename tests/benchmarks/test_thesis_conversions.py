"""Cluster, Split and compression to a NAT, on the thesis's examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from benchmarks.thesis.conversions import centroids, cluster, nearest_nat, split_clusters
from mncbn.learning.compression.driver import euclidean, kullback_leibler
from tests.shared import data_path

FIGURE_3_5 = np.reshape([0, 0.41, 0.4, 0.164, 0.39, 0.1599, 0.156, 0.06396], (2, 2, 2))


def test_figure_3_5_has_four_clusters_and_then_six():
    clusters = cluster(FIGURE_3_5, 0.02)
    assert_allclose(
        np.unique(centroids(FIGURE_3_5, clusters)), [0, 0.06396, 0.4799 / 3, 0.4], atol=1e-12
    )
    parted = [{"".join(map(str, row)) for row in rows} for rows in split_clusters(clusters)]
    assert parted == [{"000"}, {"111"}, {"101", "110"}, {"001", "010"}, {"011"}, {"100"}]


@pytest.mark.parametrize(
    ("name", "families", "most", "error"), [("andes", 50, 3, 0), ("win95pts", 24, 6, 0.0275)]
)
def test_table_6_1(name, families, most, error):
    net = mncbn.load(data_path(f"bnlearn/{name}.bif.gz"))
    # One family's error depends on how Split breaks a tie; the figure needs the last parent to win.
    columns = [net.table(v)[..., 0].T for v in net.variables if len(net.parents(v)) >= 3]
    parted = [split_clusters(cluster(column, 0.02)) for column in columns]
    errors = [np.linalg.norm(c - centroids(c, p)) for c, p in zip(columns, parted, strict=True)]
    assert (len(columns), max(map(len, parted))) == (families, most)
    assert 2**0.5 * sum(errors) == pytest.approx(error, abs=1e-4)


def test_the_nearest_nat_of_a_nat_is_itself():
    table = np.stack([1 - FIGURE_3_5, FIGURE_3_5], axis=-1)
    assert_allclose(nearest_nat(table).table(), table, atol=1e-3)


def test_a_nat_of_table_3_3_has_80_parameters_and_beats_the_published_errors():
    table = np.random.default_rng(0).dirichlet(np.ones(5), [5] * 5)
    nat = nearest_nat(table)
    assert nat.rows.size - len(nat.rows) == 80
    assert kullback_leibler(table, nat.table()) < 0.738
    assert euclidean(table, nat.table()) < 0.219
