//! Whatever a program leaves in its file of events can be read and explained.

#![no_main]

use coretrace_fuzz::{saved, scratch};

libfuzzer_sys::fuzz_target!(init: std::env::set_current_dir(scratch()).unwrap(), |bytes: &[u8]| {
    // Events name the files to take symbols from. Without a slash, none lies outside the scratch folder.
    let bytes: Vec<_> = bytes.iter().map(|&byte| if byte == b'/' { b'_' } else { byte }).collect();
    saved("1.events", &bytes);
    coretrace_dynamic::Record::read(scratch(), true).expect("bad events are listed as problems");
});
