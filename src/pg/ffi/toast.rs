//! Values that PostgreSQL stores out of line, in a table's TOAST table.

use pgrx::pg_sys::{self, Datum};

/// What a row holds in place of a value that is stored out of line. An update that leaves the value as it is leaves
/// the pointer too. No two columns, and no two rows, share one.
#[derive(Clone, Copy, PartialEq)]
pub struct ToastPointer {
    /// The OID of the TOAST table.
    pub table: u32,
    /// An OID that no other value in that table has at the same time.
    pub id: u32,
    /// How many bytes the value takes there.
    pub size: usize,
}

impl ToastPointer {
    /// `None` for a value that is not stored out of line.
    ///
    /// # Safety
    /// The datum is of a type of variable length.
    pub unsafe fn of(datum: Datum) -> Option<Self> {
        let value = datum.cast_mut_ptr();
        // SAFETY: promised by the caller. The tag says that a pointer follows the header, without alignment.
        unsafe {
            let on_disk = pg_sys::vartag_external::VARTAG_ONDISK as u8;
            if !pgrx::varatt_is_1b_e(value) || pgrx::vartag_external(value) != on_disk {
                return None;
            }
            let pointer = pgrx::vardata_1b_e(value).cast::<pg_sys::varatt_external>().read_unaligned();
            let size = pg_sys::toast_datum_size(datum);
            Some(Self { table: pointer.va_toastrelid.to_u32(), id: pointer.va_valueid.to_u32(), size })
        }
    }

    /// How many OIDs the server must give out before another value can get this one's id. They wrap around.
    pub fn oids_until_reuse(self) -> u32 {
        // SAFETY: outside recovery anyone may take an OID, and during recovery that is an error.
        let next = unsafe { pg_sys::GetNewObjectId() };
        self.id.wrapping_sub(next.to_u32())
    }
}

/// The value itself in place of a pointer to it. It stays compressed, and lives as long as the current memory context.
///
/// # Safety
/// The datum is of a type of variable length.
pub unsafe fn fetched(datum: Datum) -> Datum {
    let value = datum.cast_mut_ptr();
    // SAFETY: promised by the caller.
    unsafe { if pgrx::varatt_is_1b_e(value) { pg_sys::detoast_external_attr(value).into() } else { datum } }
}
