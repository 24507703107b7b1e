//! Where each object stands in the graph. The graph runs from left to right.
//!
//! An object whose readers are several columns away has a *lane*: a point in each column between. Its edges follow the
//! lane, so that none passes behind another object.

use petgraph::Direction::Incoming;
use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;
use rust_sugiyama::configure::{Config, RankingType};
use serde::Serialize;

/// In the page's pixels, each with the space around it.
const OBJECT_HEIGHT: f64 = 72.0;
const LANE_HEIGHT: f64 = 16.0;

/// The library cannot be interrupted, and it recurses. A graph with more points is left in the order of its objects.
const MOST_POINTS: usize = 8000;

#[derive(Debug, Serialize)]
pub struct Place {
    pub column: usize,
    /// The object's own `y`, and then its lane's in each of the next columns.
    pub ys: Vec<i64>,
}

/// Gives a place for each of `count` objects. An edge has the numbers of a source and of its reader.
pub fn lay_out(count: usize, edges: &[(usize, usize)]) -> Vec<Place> {
    let columns = columns(count, edges);
    let forward: Vec<_> = edges.iter().copied().filter(|&(from, to)| columns[from] < columns[to]).collect();
    let mut lengths = vec![1; count];
    for &(from, to) in &forward {
        lengths[from] = lengths[from].max(columns[to] - columns[from]);
    }
    if lengths.iter().sum::<usize>() > MOST_POINTS {
        return stacked(&columns);
    }

    // The library gets a vertex for each object, which is followed by one for each point of its lane.
    let mut vertices = Vec::new();
    let mut links = Vec::new();
    let mut first_vertices = Vec::new();
    for &length in &lengths {
        let first = vertices.len() as u32;
        first_vertices.push(first);
        vertices.push((first, (OBJECT_HEIGHT, 1.0)));
        for vertex in first + 1..first + length as u32 {
            vertices.push((vertex, (LANE_HEIGHT, 1.0)));
            links.push((vertex - 1, vertex));
        }
    }
    for &(from, to) in &forward {
        let last_point = first_vertices[from] + (columns[to] - columns[from] - 1) as u32;
        links.push((last_point, first_vertices[to]));
    }

    let mut ys = arrange(&vertices, &links).into_iter();
    let place = |(&column, &length)| Place { column, ys: ys.by_ref().take(length).collect() };
    columns.iter().zip(&lengths).map(place).collect()
}

/// An object stands one column after the last of its sources.
fn columns(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let graph: DiGraphMap<usize, ()> = edges.iter().collect();
    let mut columns = vec![0; count];
    // Objects that read each other in a circle have no order, and any will do.
    for object in toposort(&graph, None).unwrap_or_else(|_| graph.nodes().collect()) {
        let sources = graph.neighbors_directed(object, Incoming);
        columns[object] = sources.map(|source| columns[source] + 1).max().unwrap_or(0);
    }
    columns
}

/// Gives each vertex a `y`, so that few links cross. The parts that no link joins go below each other.
fn arrange(vertices: &[(u32, (f64, f64))], links: &[(u32, u32)]) -> Vec<i64> {
    let config = Config { vertex_spacing: 0.0, ranking_type: RankingType::Up, transpose: false, ..Config::default() };
    let mut parts = rust_sugiyama::from_vertices_and_edges(vertices, links, &config);
    parts.sort_by_key(|(points, _, _)| std::cmp::Reverse(points.len()));
    let mut ys = vec![0; vertices.len()];
    let mut top = 0.0;
    for (points, _, _) in parts {
        let mut bottom = top;
        // The library draws from top to bottom, so its `x` is the page's `y`.
        for (vertex, (x, _)) in points {
            ys[vertex] = (top + x) as i64;
            bottom = f64::max(bottom, top + x);
        }
        top = bottom + OBJECT_HEIGHT;
    }
    ys
}

/// Puts the objects of each column below each other, without lanes.
fn stacked(columns: &[usize]) -> Vec<Place> {
    let mut heights = vec![0; columns.iter().max().map_or(0, |last| last + 1)];
    let place = |&column: &usize| {
        let y = heights[column];
        heights[column] += OBJECT_HEIGHT as i64;
        Place { column, ys: vec![y] }
    };
    columns.iter().map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asserts that no object covers another, or another's lane.
    fn assert_apart(places: &[Place]) {
        for (number, place) in places.iter().enumerate() {
            for other in places.iter().enumerate().filter(|&(other, _)| other != number).map(|(_, other)| other) {
                let Some(step) = place.column.checked_sub(other.column) else { continue };
                let Some(y) = other.ys.get(step) else { continue };
                let other_height = if step == 0 { OBJECT_HEIGHT } else { LANE_HEIGHT };
                let least = ((OBJECT_HEIGHT + other_height) / 2.0) as i64 - 1;
                assert!((y - place.ys[0]).abs() >= least, "{place:?} meets {other:?}");
            }
        }
    }

    #[test]
    fn a_long_edge_goes_around_the_objects_between_its_ends() {
        let places = lay_out(5, &[(0, 1), (1, 2), (2, 3), (0, 3)]);
        assert_eq!(places.iter().map(|place| place.column).collect::<Vec<_>>(), [0, 1, 2, 3, 0]);
        assert_eq!(places[0].ys.len(), 3);
        assert_apart(&places);
    }

    #[test]
    fn a_tangled_graph_has_no_objects_on_top_of_each_other() {
        let edges: Vec<_> = (20..200).flat_map(|to| [(to * 7 % (to - 10), to), (to * 13 % 20, to)]).collect();
        assert_apart(&lay_out(200, &edges));
    }

    #[test]
    fn a_circle_has_places_too() {
        assert_apart(&lay_out(3, &[(0, 1), (1, 2), (2, 0)]));
    }

    #[test]
    fn a_graph_with_too_many_points_has_no_lanes() {
        let edges: Vec<_> = (0..200).flat_map(|step| [(step, step + 1), (step, 201)]).collect();
        let places = lay_out(202, &edges);
        assert!(places.iter().all(|place| place.ys.len() == 1));
        assert_apart(&places);
    }
}
