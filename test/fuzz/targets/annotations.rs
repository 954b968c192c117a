//! An annotation is refused, or can be checked against a program.

#![no_main]

use coretrace_analysis::Options;
use coretrace_analysis::tags::{self, Annotation, Schema};
use coretrace_fuzz::{MODELS, SAMPLE};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let modules = Vec::from_iter(&*SAMPLE);
    if let Ok(schema) = Annotation::parse(text).and_then(|annotation| Schema::bind(annotation, &modules)) {
        tags::check(modules[..].into(), &MODELS, Options::default(), &schema);
    }
});
