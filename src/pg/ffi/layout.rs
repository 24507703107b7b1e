//! A tuple's columns, and its values as cells.

use super::{compat, memory, text, unguarded};
use pgrx::PgRelation;
use pgrx::pg_sys::{self, Datum, Oid};
use smallvec::{SmallVec, smallvec};

/// A value, or NULL.
pub type Cell = Option<Datum>;

/// One element for each column. Rows are many and mostly narrow, so these stay off the heap.
pub type PerColumn<T> = SmallVec<[T; 16]>;
pub type Cells = PerColumn<Cell>;

/// The columns of some rows: PostgreSQL's `TupleDesc`. It is always borrowed, from an open relation or from an
/// [`OwnedLayout`].
#[repr(transparent)]
pub struct Layout(pg_sys::TupleDesc);

impl Layout {
    /// # Safety
    /// The descriptor is valid for as long as it is borrowed.
    pub unsafe fn from_raw(descriptor: &pg_sys::TupleDesc) -> &Self {
        // SAFETY: a `Layout` is represented as its descriptor.
        unsafe { &*std::ptr::from_ref(descriptor).cast() }
    }

    pub fn of_relation(relation: &PgRelation) -> &Self {
        // SAFETY: an open relation has a descriptor.
        unsafe { Self::from_raw(&relation.rd_att) }
    }

    pub fn as_ptr(&self) -> pg_sys::TupleDesc {
        self.0
    }

    /// A copy without the constraints and the defaults.
    pub fn copy(&self) -> OwnedLayout {
        // SAFETY: the descriptor is valid, and the top context always exists.
        let copy = unsafe { memory::allocating_in(pg_sys::TopMemoryContext, || pg_sys::CreateTupleDescCopy(self.0)) };
        OwnedLayout(Self(copy))
    }

    /// The composite type that the layout is of, or `record`.
    pub fn row_type(&self) -> Oid {
        // SAFETY: the descriptor is valid.
        unsafe { (*self.0).tdtypeid }
    }

    /// The number of attributes, dropped ones included.
    pub fn width(&self) -> usize {
        // SAFETY: the descriptor is valid.
        unsafe { (*self.0).natts as usize }
    }

    pub fn attribute(&self, index: usize) -> &pg_sys::FormData_pg_attribute {
        assert!(index < self.width());
        // SAFETY: the index is in range.
        unsafe { compat::attribute(self.0, index) }
    }

    pub fn has_variable_length(&self, index: usize) -> bool {
        self.attribute(index).attlen == -1
    }

    /// The type of each attribute.
    pub fn types(&self) -> impl Iterator<Item = Oid> {
        (0..self.width()).map(|index| self.attribute(index).atttypid)
    }

    /// The name must be ASCII, as those of freshet's own columns are.
    pub fn position(&self, name: &str) -> Option<usize> {
        (0..self.width()).find(|&index| is_named(self.attribute(index), name))
    }

    /// The cells live as long as the tuple.
    ///
    /// # Safety
    /// The tuple is of this layout, or of its first columns.
    pub unsafe fn deform(&self, header: pg_sys::HeapTupleHeader) -> Cells {
        let mut values: PerColumn<Datum> = smallvec![Datum::null(); self.width()];
        let mut nulls: PerColumn<bool> = smallvec![true; self.width()];
        let mut tuple = pg_sys::HeapTupleData { t_data: header, ..Default::default() };
        // SAFETY: both arrays have an element for each column.
        unsafe { pg_sys::heap_deform_tuple(&mut tuple, self.0, values.as_mut_ptr(), nulls.as_mut_ptr()) };
        values.iter().zip(&nulls).map(|(&value, is_null)| (!is_null).then_some(value)).collect()
    }

    /// A tuple that lives as long as the current memory context.
    ///
    /// # Safety
    /// There is a cell of the right type for each attribute.
    pub unsafe fn form(&self, cells: impl IntoIterator<Item = Cell>) -> pg_sys::HeapTuple {
        let (mut values, mut nulls) = split(cells);
        // SAFETY: promised by the caller.
        unsafe { pg_sys::heap_form_tuple(self.0, values.as_mut_ptr(), nulls.as_mut_ptr()) }
    }
}

/// A layout that lives until it is dropped, whichever memory context it was made in.
pub struct OwnedLayout(Layout);

impl OwnedLayout {
    /// From each column's name, and its type, modifier and collation.
    pub fn new(columns: &[(&str, (Oid, i32, Oid))]) -> Self {
        let count = columns.len() as i32;
        // SAFETY: the top context always exists, and the descriptor has room for every entry.
        unsafe {
            let descriptor = memory::allocating_in(pg_sys::TopMemoryContext, || pg_sys::CreateTemplateTupleDesc(count));
            // The descriptor gets its owner first, so that an error below frees it.
            let layout = Self(Layout(descriptor));
            for (number, &(name, (of, modifier, collation))) in (1..).zip(columns) {
                pg_sys::TupleDescInitEntry(descriptor, number, text::palloc(name), of, modifier, 0);
                pg_sys::TupleDescInitEntryCollation(descriptor, number, collation);
            }
            layout
        }
    }
}

impl std::ops::Deref for OwnedLayout {
    type Target = Layout;

    fn deref(&self) -> &Layout {
        &self.0
    }
}

impl Drop for OwnedLayout {
    /// No abort empties the top context, so the descriptor is freed while an error unwinds too.
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own. Without constraints it is a single allocation, and freeing that
        // raises no error.
        unsafe { unguarded::pfree(self.as_ptr().cast()) }
    }
}

fn is_named(attribute: &pg_sys::FormData_pg_attribute, name: &str) -> bool {
    let own = &attribute.attname.data;
    own.get(name.len()) == Some(&0) && own.iter().zip(name.bytes()).all(|(&own_byte, byte)| own_byte as u8 == byte)
}

/// The cells at these indexes.
pub fn pick(cells: &[Cell], indexes: &[usize]) -> Cells {
    indexes.iter().map(|&index| cells[index]).collect()
}

/// Cells as PostgreSQL takes them: the values, and which are NULL.
pub fn split(cells: impl IntoIterator<Item = Cell>) -> (PerColumn<Datum>, PerColumn<bool>) {
    let mut values = PerColumn::new();
    let mut nulls = PerColumn::new();
    for cell in cells {
        values.push(cell.unwrap_or(Datum::null()));
        nulls.push(cell.is_none());
    }
    (values, nulls)
}

/// Room for one row's cells as PostgreSQL takes them, for a loop to use again and again.
pub struct SplitRow {
    values: Box<[Datum]>,
    nulls: Box<[bool]>,
}

impl SplitRow {
    pub fn new(width: usize) -> Self {
        Self { values: vec![Datum::null(); width].into(), nulls: vec![true; width].into() }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Cell {
        if self.nulls[index] { None } else { Some(self.values[index]) }
    }

    #[inline]
    pub fn set(&mut self, index: usize, cell: Cell) {
        self.values[index] = cell.unwrap_or(Datum::null());
        self.nulls[index] = cell.is_none();
    }

    /// The values, and which are NULL.
    pub fn as_pointers(&mut self) -> (*mut Datum, *mut bool) {
        (self.values.as_mut_ptr(), self.nulls.as_mut_ptr())
    }
}

/// The cells at these indexes, which live as long as the slot's tuple.
///
/// # Safety
/// The slot holds a tuple that has these columns.
pub unsafe fn from_slot(slot: *mut pg_sys::TupleTableSlot, indexes: impl IntoIterator<Item = usize>) -> Cells {
    // SAFETY: promised by the caller.
    unsafe {
        let width = (*(*slot).tts_tupleDescriptor).natts;
        if i32::from((*slot).tts_nvalid) < width {
            pg_sys::slot_getsomeattrs_int(slot, width);
        }
        let cell_at = |index| if *(*slot).tts_isnull.add(index) { None } else { Some(*(*slot).tts_values.add(index)) };
        indexes.into_iter().map(cell_at).collect()
    }
}
