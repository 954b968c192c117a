//! A sample of the generated programs. `lab generate` runs as many as are asked for.

use coretrace_test::generator::{Batch, Setting};
use coretrace_test::machine::Machine;

#[test]
fn the_runtime_gives_the_known_verdicts() {
    let batch = Batch::new(0..80);
    assert!((25..55).contains(&batch.faulty()));
    let mut settings = Setting::all();
    settings.retain(|setting| ["", "all"].contains(&setting.disabled));
    let disagreements = batch.disagreements(Machine::Here, &settings);
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}
