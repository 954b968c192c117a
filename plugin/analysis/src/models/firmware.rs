//! The models of kernels and interrupts. They win over a function's code, also over that of an inline one in a header.

use super::{Model, Models};
use std::sync::Arc;

const FILES: [&str; 5] = [
    include_str!("../../../../models/interrupts.model"),
    include_str!("../../../../models/freertos.model"),
    include_str!("../../../../models/threadx.model"),
    include_str!("../../../../models/zephyr.model"),
    include_str!("../../../../models/cmsis_rtos.model"),
];

impl Models {
    pub(super) fn with_firmware(mut self) -> Self {
        for text in FILES {
            self.shipped.add(&mut self.firmware, text).expect("a test reads every shipped model");
            self.digest.update(text.as_bytes());
        }
        self
    }

    /// The entry with an effect on threads.
    pub(crate) fn find_for_firmware(&self, name: &str) -> Option<&Arc<Model>> {
        self.firmware.find(&[name])
    }
}
