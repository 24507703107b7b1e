//! Where a panic happened.
//!
//! Each error that crosses from C becomes a panic, and pgrx's hook takes a backtrace for each. In a deep tree an error
//! crosses once for each level, so those backtraces cost time that is quadratic in the depth. The hook here passes over
//! such errors, and notes the file and the line of a real panic.

use std::cell::RefCell;
use std::panic::PanicHookInfo;

struct Panic {
    message: String,
    /// The file, the line and the column.
    location: String,
}

thread_local! {
    static LAST_PANIC: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

pub fn init() {
    let hook_of_pgrx = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        if let Some(panic) = real_panic(info) {
            _ = LAST_PANIC.try_with(|last| last.replace(Some(panic)));
            // Some entry points, such as the capture trigger, catch nothing. pgrx then reports the panic, with the file
            // and the line in the error's `LOCATION`.
            hook_of_pgrx(info);
        }
    }));
}

/// `None` for an error on its way through Rust, which carries a report and not a string.
fn real_panic(info: &PanicHookInfo) -> Option<Panic> {
    Some(Panic { message: info.payload_as_str()?.into(), location: info.location()?.to_string() })
}

/// The location of the last panic, if that had this message and has not been asked for yet.
pub(super) fn take_location(message: &str) -> Option<String> {
    let panic = LAST_PANIC.try_with(RefCell::take).ok()??;
    (panic.message == message).then_some(panic.location)
}
