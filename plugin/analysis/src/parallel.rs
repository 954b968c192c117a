//! Work on many items, on the pool or on this thread.

use rayon::prelude::*;

pub fn map<T: Sync, R: Send>(items: &[T], parallel: bool, work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
    if parallel && items.len() > 1 {
        items.par_iter().with_max_len(1).map(work).collect()
    } else {
        items.iter().map(work).collect()
    }
}
