//! A config file of either form is read or refused.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = coretrace_fuzz::saved("config", bytes);
    _ = coretrace_driver::parse(vec!["coretrace-driver".into(), "--config".into(), file.into()]);
});
