//! Facts that are accepted survive being stored again, and can be printed and analysed.

#![no_main]

use coretrace_fuzz::{MODELS, analyse};
use coretrace_ir::facts;

// The analysis gives up a function whose code makes no sense. Only a panic that gets out of it is a crash.
libfuzzer_sys::fuzz_target!(init: std::panic::set_hook(Box::new(|panic| eprintln!("{panic}"))), |body: &[u8]| {
    let record = [&facts::prefix()[..], &(body.len() as u64).to_le_bytes(), body].concat();
    _ = facts::decode(body);
    let Ok(modules) = facts::decode(&record) else { return };
    let again = facts::decode(&facts::encode(&modules[0])).expect("what was accepted is accepted again");
    assert_eq!(again[0].to_string(), modules[0].to_string());
    analyse(&modules, &MODELS);
});
