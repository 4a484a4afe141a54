use super::*;
use crate::analysis::Region;

struct Random(fastrand::Rng);

impl Random {
    fn footprint(&mut self, regions: usize) -> Option<Footprint> {
        let region = |random: &mut Self| match random.0.usize(..80) {
            0 => Region::Borrowed,
            _ => Region::Allocation(random.0.usize(..regions) as u64),
        };
        match self.0.usize(..60) {
            0 => Some(Footprint::barrier()),
            1..=4 => None,
            _ => {
                let regions = (0..=self.0.usize(..2)).map(|_| (region(self), self.0.usize(..2) == 0)).collect();
                Some(Footprint { regions, is_barrier: false })
            }
        }
    }

    /// Mostly a chain, with `forks` in a hundred tasks placed at random.
    fn after(&mut self, position: usize, forks: usize) -> Positions {
        if position == 0 || self.0.usize(..100) >= forks {
            return (position as u32).checked_sub(1).into_iter().collect();
        }
        let mut after: Positions = (0..self.0.usize(..4)).map(|_| self.0.usize(..position) as u32).collect();
        after.sort_unstable();
        after.dedup();
        after
    }
}

fn writing(region: usize) -> Footprint {
    Footprint { regions: smallvec::smallvec![(Region::Allocation(region as u64), true)], is_barrier: false }
}

fn relax_chain(footprints: &[Footprint]) -> Vec<Positions> {
    let after = |position: u32| position.checked_sub(1).into_iter().collect();
    let tasks = (0..).zip(footprints).map(|(at, it)| Task { after: after(at), footprint: Some(it), cost: 1000 });
    relax(&tasks.collect::<Vec<_>>(), WINDOW).into_iter().map(|placed| placed.unwrap().after).collect()
}

fn depth(edges: &[Positions]) -> usize {
    let mut depths = Vec::new();
    for after in edges {
        depths.push(1 + after.iter().map(|earlier| depths[*earlier as usize]).max().unwrap_or(0));
    }
    depths.into_iter().max().unwrap()
}

/// Worked out without `Closure`.
fn paths(edges: &[Positions]) -> Vec<Vec<bool>> {
    let mut paths = Vec::<Vec<bool>>::new();
    for after in edges {
        let leads = |from: usize| after.iter().any(|by| *by as usize == from || paths[*by as usize][from]);
        paths.push((0..edges.len()).map(leads).collect());
    }
    paths
}

#[test]
fn keeps_conflicting_tasks_in_order_and_orders_nothing_new() {
    let mut freed = 0;
    for seed in 0..600 {
        let random = &mut Random(fastrand::Rng::with_seed(seed));
        let (count, regions, forks) =
            (1 + random.0.usize(..90), 2 + random.0.usize(..40), [0, 5, 60][random.0.usize(..3)]);
        let footprints: Vec<_> = (0..count).map(|_| random.footprint(regions)).collect();
        let edges: Vec<_> = (0..count).map(|position| random.after(position, forks)).collect();
        let tasks = edges.iter().zip(&footprints).map(|(after, footprint)| Task {
            after: after.clone(),
            footprint: footprint.as_ref(),
            cost: if footprint.is_some() { 1000 * random.0.u64(1..=20) } else { 0 },
        });
        let placed = relax(&tasks.collect::<Vec<_>>(), [7, 32, WINDOW][random.0.usize(..3)]);
        let relaxed: Vec<_> = placed.iter().map(|it| it.clone().map(|it| it.after).unwrap_or_default()).collect();
        assert!(relaxed.iter().flatten().all(|earlier| placed[*earlier as usize].is_some()), "seed {seed}");

        let (before, after) = (paths(&edges), paths(&relaxed));
        for (late, early) in (0..count).flat_map(|late| (0..late).map(move |early| (late, early))) {
            let (Some(first), Some(second)) = (&footprints[early], &footprints[late]) else { continue };
            assert!(placed[early].is_some() && placed[late].is_some(), "seed {seed}");
            let conflicts = first.is_barrier || second.is_barrier || first.conflict(second).is_some();
            match (before[late][early], after[late][early]) {
                (false, true) => panic!("seed {seed} put {early} before {late}"),
                (true, false) if conflicts => panic!("seed {seed} freed {late} from {early}"),
                (true, false) => freed += 1,
                _ => {}
            }
        }
    }
    assert!(freed > 50_000, "only {freed} pairs were freed");
}

#[test]
fn separates_chains_however_they_were_captured() {
    for chain_of in [|position: usize| position / 12, |position: usize| position % 8] {
        let edges = relax_chain(&Vec::from_iter((0..96).map(|position| writing(chain_of(position)))));
        assert_eq!((depth(&edges), edges.iter().flatten().count()), (12, 88));
    }
}

#[test]
fn packs_many_chains_into_the_widest_width() {
    for chain_of in [|position: usize| position / 12, |position: usize| position % 32] {
        let edges = relax_chain(&Vec::from_iter((0..384).map(|position| writing(chain_of(position)))));
        assert_eq!((depth(&edges), edges.iter().flatten().count()), (48, 376));
    }
}

#[test]
fn judges_each_stretch_alone() {
    let mut footprints = vec![writing(0), writing(1), Footprint::barrier()];
    footprints.extend((0..40).map(|position| writing(position % 2)));
    let edges = relax_chain(&footprints);
    assert_eq!(
        edges[..6].iter().map(|after| after.to_vec()).collect::<Vec<_>>(),
        [&[][..], &[0], &[1], &[2], &[2], &[3]]
    );
}

#[test]
fn takes_a_long_subplan_a_window_at_a_time() {
    let edges = relax_chain(&Vec::from_iter((0..100_000).map(|position| writing(position % 8))));
    assert!((12_500..12_600).contains(&depth(&edges)), "{}", depth(&edges));
}
