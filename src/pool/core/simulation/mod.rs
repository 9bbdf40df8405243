//! Generated services, played on the real core in virtual time and held to the pool's promises.
//!
//! A failure prints its seed. `WORKYARD_SEED` sets the first seed, and `WORKYARD_SERVICES` how many
//! services each test plays, so this replays one:
//!
//! ```sh
//! WORKYARD_SEED=17 WORKYARD_SERVICES=1 cargo test --lib simulation
//! ```

mod generate;
mod machine;
mod properties;
mod service;
mod trace;
mod traffic;
mod world;

use generate::Generator;
use properties::{Breach, Verdict};
use service::Service;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |it| it.parse().expect("it is a number"))
}

fn hold(generate: fn(Generator) -> Service, property: fn(&Service) -> Verdict) {
    let (first, count) = (
        setting("WORKYARD_SEED", 0),
        setting("WORKYARD_SERVICES", 40),
    );
    let (mut excused, mut failed) = (0, 0);
    for seed in first..first + count {
        let service = generate(Generator::new(seed));
        match property(&service) {
            Ok(()) => {}
            Err(Breach::Excused) => excused += 1,
            Err(Breach::Failed(how)) => {
                println!("seed {seed}: {how}\n{service}");
                failed += 1;
            }
        }
    }
    println!("{count} services: {failed} failed, {excused} outside the conditions");
    assert_eq!(failed, 0);
    assert!(count < 20 || 2 * excused < count, "too few were judged");
}

#[test]
fn a_load_that_fits_is_not_refused_and_hardly_waits() {
    hold(Generator::modest, properties::keeps_up);
}

#[test]
fn max_wait_bounds_the_wait_and_keeps_the_bottleneck_busy() {
    hold(Generator::overloaded, properties::bounds_the_wait);
}

#[test]
fn max_wait_bounds_the_wait_on_threads_that_others_use_too() {
    hold(
        Generator::contested,
        properties::bounds_the_wait_beside_others,
    );
}

#[test]
fn max_wait_is_right_in_the_first_burst_and_after_a_slow_spell() {
    hold(Generator::bursting, properties::prices_a_burst);
}

#[test]
fn max_wait_stops_refusing_once_the_load_fits_again() {
    hold(Generator::easing, properties::recovers);
}

#[test]
fn light_tenants_are_not_refused_for_heavy_ones() {
    hold(Generator::crowded, properties::spares_light_tenants);
}

#[test]
fn rivals_get_their_shares_of_the_time() {
    hold(Generator::rivals, properties::divides_the_time);
}

#[test]
fn a_workload_waits_as_if_it_were_alone() {
    hold(Generator::disturbed, properties::isolates_workloads);
}

#[test]
fn a_lasting_overload_keeps_its_throughput_on_few_threads() {
    hold(Generator::lasting, properties::economises);
}

#[test]
fn a_ceiling_does_not_outlast_its_overload() {
    hold(Generator::rested, properties::starts_afresh);
}

#[test]
fn tasks_that_compute_get_at_most_four_threads_a_core() {
    hold(Generator::computing, properties::spares_the_cores);
}

#[test]
fn a_seed_replays_exactly() {
    for generate in [Generator::modest, Generator::crowded] {
        let [first, second] = [(); 2].map(|()| world::play(&generate(Generator::new(1))));
        assert!(first == second && !first.runs.is_empty());
    }
}
