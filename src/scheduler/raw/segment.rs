//! The dynamic shared memory of one mailbox.

use pgrx::pg_sys;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicUsize, Ordering::SeqCst};

/// In bytes of JSON.
pub const LONGEST_MESSAGE: usize = 512;

/// The start of a segment. Its layout is the same in every release, because the two ends may run different ones.
#[derive(Default)]
#[repr(C)]
pub struct SegmentHeader {
    /// Tells which release the sender runs. It is written before the worker starts.
    pub signature: [u64; 5],
    /// Whether the worker did the last job, or refused it.
    pub status: AtomicU32,
    pub sender_pid: AtomicI32,
    pub worker_pid: AtomicI32,
    /// True from when a job is complete in the segment until its reply is.
    pub is_pending: AtomicBool,
    pub is_closed: AtomicBool,
}

/// A job or its outcome. The end that may write it is the worker while a job is pending, and otherwise the sender.
pub struct Message {
    length: AtomicUsize,
    bytes: [AtomicU8; LONGEST_MESSAGE],
}

impl Message {
    pub fn write(&self, bytes: &[u8]) {
        for (cell, &byte) in self.bytes[..bytes.len()].iter().zip(bytes) {
            cell.store(byte, SeqCst);
        }
        self.length.store(bytes.len(), SeqCst);
    }

    pub fn read(&self) -> Vec<u8> {
        self.bytes[..self.length.load(SeqCst)].iter().map(|cell| cell.load(SeqCst)).collect()
    }
}

#[repr(C)]
struct Contents {
    header: SegmentHeader,
    message: Message,
}

/// A segment that stays mapped, across transactions, until this is dropped.
pub struct Segment(*mut pg_sys::dsm_segment);

impl Segment {
    /// `None` if the server has no room for another segment.
    pub fn create(header: SegmentHeader) -> Option<Self> {
        let message = Message { length: AtomicUsize::new(0), bytes: [const { AtomicU8::new(0) }; LONGEST_MESSAGE] };
        let flags = pg_sys::DSM_CREATE_NULL_IF_MAXSEGMENTS as i32;
        // SAFETY: the new segment is large enough for its contents, and no other process has its handle yet.
        unsafe {
            let segment = Self::pin(pg_sys::dsm_create(size_of::<Contents>(), flags))?;
            segment.contents().write(Contents { header, message });
            Some(segment)
        }
    }

    /// `None` if the sender has dropped the segment already.
    ///
    /// # Safety
    /// The handle is that of a mailbox's segment, made by any release.
    pub unsafe fn attach(handle: u32) -> Option<Self> {
        // SAFETY: a handle that is no longer in use gives null.
        unsafe { Self::pin(pg_sys::dsm_attach(handle)) }
    }

    /// # Safety
    /// The segment is null, or has just been mapped.
    unsafe fn pin(segment: *mut pg_sys::dsm_segment) -> Option<Self> {
        if segment.is_null() {
            return None;
        }
        // SAFETY: promised by the caller.
        unsafe { pg_sys::dsm_pin_mapping(segment) };
        Some(Self(segment))
    }

    pub fn handle(&self) -> u32 {
        // SAFETY: the segment is mapped.
        unsafe { pg_sys::dsm_segment_handle(self.0) }
    }

    pub fn header(&self) -> &SegmentHeader {
        // SAFETY: the segment is mapped, and in every release it begins with a header.
        unsafe { &*self.contents().cast() }
    }

    /// `None` for a segment that is too short to have one, as those of 0.1.0 are.
    pub fn message(&self) -> Option<&Message> {
        // SAFETY: the segment is mapped and long enough, and any bytes are a valid `Message`.
        unsafe {
            if pg_sys::dsm_segment_map_length(self.0) < size_of::<Contents>() {
                return None;
            }
            Some(&(*self.contents()).message)
        }
    }

    fn contents(&self) -> *mut Contents {
        // SAFETY: the segment is mapped.
        unsafe { pg_sys::dsm_segment_address(self.0).cast() }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { pg_sys::dsm_detach(self.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::SegmentHeader;
    use std::mem::offset_of;

    #[test]
    fn the_header_is_laid_out_as_in_the_first_release() {
        assert_eq!(offset_of!(SegmentHeader, status), 40);
        assert_eq!(offset_of!(SegmentHeader, sender_pid), 44);
        assert_eq!(offset_of!(SegmentHeader, worker_pid), 48);
        assert_eq!(offset_of!(SegmentHeader, is_pending), 52);
        assert_eq!(offset_of!(SegmentHeader, is_closed), 53);
        assert_eq!(size_of::<SegmentHeader>(), 56);
    }
}
