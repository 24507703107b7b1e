//! The dynamic shared memory of one mailbox.

use pgrx::pg_sys;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicUsize};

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

#[derive(Default)]
pub struct MessageHead {
    /// Whether the pending job has taken its snapshot.
    pub has_snapshot: AtomicBool,
    length: AtomicUsize,
}

/// A job or its outcome. The end that may write it is the worker while a job is pending, and otherwise the sender.
pub struct Message<'a> {
    pub head: &'a MessageHead,
    bytes: &'a [AtomicU8],
}

impl Message<'_> {
    pub fn capacity(&self) -> usize {
        self.bytes.len()
    }

    pub fn write(&self, bytes: &[u8]) {
        for (cell, &byte) in self.bytes[..bytes.len()].iter().zip(bytes) {
            cell.store(byte, Relaxed);
        }
        self.head.length.store(bytes.len(), SeqCst);
    }

    pub fn read(&self) -> Vec<u8> {
        self.bytes[..self.head.length.load(SeqCst)].iter().map(|cell| cell.load(Relaxed)).collect()
    }
}

/// The rest of the segment has the message's bytes.
#[repr(C)]
struct Contents {
    header: SegmentHeader,
    message_head: MessageHead,
}

/// A segment that stays mapped, across transactions, until this is dropped.
pub struct Segment(*mut pg_sys::dsm_segment);

impl Segment {
    /// Makes a segment for messages of up to so many bytes. `None` if the server has no room for another segment.
    pub fn create(header: SegmentHeader, capacity: usize) -> Option<Self> {
        let flags = pg_sys::DSM_CREATE_NULL_IF_MAXSEGMENTS as i32;
        // SAFETY: the new segment is large enough for its contents, and no other process has its handle yet.
        unsafe {
            let segment = Self::pin(pg_sys::dsm_create(size_of::<Contents>() + capacity, flags))?;
            segment.contents().write(Contents { header, message_head: MessageHead::default() });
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
    pub fn message(&self) -> Option<Message<'_>> {
        // SAFETY: the segment is mapped and long enough, its creator has written the head, and any byte is valid.
        unsafe {
            let capacity = pg_sys::dsm_segment_map_length(self.0).checked_sub(size_of::<Contents>())?;
            let bytes = std::slice::from_raw_parts(self.contents().add(1).cast(), capacity);
            Some(Message { head: &(*self.contents()).message_head, bytes })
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
