//! Calls from SQL that pgrx's conversions do not cover: records, sets of rows, triggers and arguments of any type.

use super::cast;
use crate::ddl;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Parameter;
use crate::pg::ffi::layout::{Cell, Layout};
use crate::pg::ffi::list;
use crate::pg::ffi::memory::ContextPtr;
use crate::pg::relation::trigger::Firing;
use crate::rows::hash::{self, KeyColumn};
use crate::rows::result_set::ResultSet;
use pgrx::PgMemoryContexts;
use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::pg_sys::{self, FunctionCallInfo, FunctionCallInfoBaseData, NodeTag};
use pgrx::pgrx_sql_entity_graph::metadata::{
    ArgumentError, ReturnsError, ReturnsRef, SqlMappingRef, SqlTranslatable, TypeOrigin,
};
use std::any::Any;
use std::marker::PhantomData;
use std::rc::Rc;

/// The running call. A `#[pg_extern]` function gets it by declaring a last argument of this type, which SQL does not
/// see. There is no other way to make one.
#[derive(Clone, Copy)]
pub struct Call<'a>(FunctionCallInfo, PhantomData<&'a FunctionCallInfoBaseData>);

// SAFETY: the argument takes no datum, and pgrx makes its lifetime that of the call.
unsafe impl<'a> ArgAbi<'a> for Call<'a> {
    unsafe fn unbox_arg_unchecked(argument: Arg<'_, 'a>) -> Self {
        // SAFETY: any argument knows its call.
        Self(unsafe { FunctionCallInfo::unbox_arg_unchecked(argument) }, PhantomData)
    }

    fn is_virtual_arg() -> bool {
        true
    }
}

// SAFETY: a call is left out of SQL in the same way as the pointer that it wraps.
unsafe impl SqlTranslatable for Call<'_> {
    const TYPE_IDENT: &'static str = FunctionCallInfoBaseData::TYPE_IDENT;
    const TYPE_ORIGIN: TypeOrigin = FunctionCallInfoBaseData::TYPE_ORIGIN;
    const ARGUMENT_SQL: Result<SqlMappingRef, ArgumentError> = FunctionCallInfoBaseData::ARGUMENT_SQL;
    const RETURN_SQL: Result<ReturnsRef, ReturnsError> = FunctionCallInfoBaseData::RETURN_SQL;
}

/// The result of a function with `OUT` parameters.
pub struct Record(ContextPtr<pg_sys::HeapTupleHeaderData>);

pgrx::impl_sql_translatable!(Record, "record");

// SAFETY: `Call::record` makes a record of the type that its call returns.
unsafe impl BoxRet for Record {
    unsafe fn box_into<'a>(self, call: &mut FcInfo<'a>) -> pgrx::datum::Datum<'a> {
        // SAFETY: the record is a value of the call's result type.
        unsafe { call.return_raw_datum(self.0.get().into()) }
    }
}

impl<'a> Call<'a> {
    pub fn as_ptr(self) -> FunctionCallInfo {
        self.0
    }

    /// Adds to a total that this place in the query keeps until the query ends. The function must keep nothing else.
    pub fn running_total(self, amount: i64) -> i64 {
        // SAFETY: a call from SQL has its `flinfo`, whose `fn_extra` is null or the total that was allocated here.
        unsafe {
            let function = &mut *(*self.0).flinfo;
            if function.fn_extra.is_null() {
                function.fn_extra = pg_sys::MemoryContextAllocZero(function.fn_mcxt, size_of::<i64>());
            }
            let total = &mut *function.fn_extra.cast::<i64>();
            *total = total.saturating_add(amount);
            *total
        }
    }

    /// A value that this place in the query makes at its first call, and keeps until the query ends. The function must
    /// keep nothing else, and the value must not call PostgreSQL when it is dropped.
    pub fn kept<T: 'static>(self, make: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
        // SAFETY: a call from SQL has its `flinfo`, whose `fn_extra` is null or the value that was stored here. The
        // value is dropped only with the memory of the `flinfo`.
        let kept = unsafe {
            let function = (*self.0).flinfo;
            if (*function).fn_extra.is_null() {
                let value: Rc<dyn Any> = Rc::new(make()?);
                (*function).fn_extra = PgMemoryContexts::For((*function).fn_mcxt).leak_and_drop_on_delete(value).cast();
            }
            (*(*function).fn_extra.cast::<Rc<dyn Any>>()).clone()
        };
        kept.downcast().map_err(|_| Error::internal("a function keeps values of two types"))
    }

    /// The call's result, with a field for each of its `OUT` parameters.
    pub fn record(self, fields: &[&dyn Parameter]) -> Result<Record> {
        let (types, cells): (Vec<_>, Vec<Cell>) = fields.iter().map(|field| field.typed()).unzip();
        let mut descriptor = std::ptr::null_mut();
        // SAFETY: the call is running, and the fields are checked against its result type.
        unsafe {
            pg_sys::get_call_result_type(self.0, std::ptr::null_mut(), &mut descriptor);
            if descriptor.is_null() || !Layout::from_raw(&descriptor).types().eq(types) {
                return Err(Error::internal("the library does not match the installed SQL"));
            }
            pg_sys::BlessTupleDesc(descriptor);
            let tuple = Layout::from_raw(&descriptor).form(cells);
            Ok(Record(ContextPtr::new(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data).cast_mut_ptr())))
        }
    }

    /// The call's result, if it is in `FROM` with a list of columns.
    pub fn result_set(self) -> Result<ResultSet> {
        // SAFETY: the call is running.
        unsafe { ResultSet::of(self.0) }
    }

    pub fn trigger(self) -> Result<Firing<'a>> {
        // SAFETY: the call is running, and its context is null or a node.
        unsafe {
            match list::cast((*self.0).context, NodeTag::T_TriggerData) {
                Some(data) => Ok(Firing::new(data)),
                None => Err(Error::internal("not called as a trigger")),
            }
        }
    }

    pub fn event_trigger(self) -> Result<ddl::Command<'a>> {
        match self.event_trigger_data() {
            // SAFETY: PostgreSQL has passed the data to this call.
            Some(data) => Ok(unsafe { ddl::Command::new(data) }),
            None => Err(Error::internal("not called as an event trigger")),
        }
    }

    pub fn is_sql_drop(self) -> bool {
        // SAFETY: an event's name is a C string.
        self.event_trigger_data().is_some_and(|data| unsafe { std::ffi::CStr::from_ptr(data.event) } == c"sql_drop")
    }

    fn event_trigger_data(self) -> Option<&'a pg_sys::EventTriggerData> {
        // SAFETY: the call is running, and its context is null or a node.
        unsafe { list::cast((*self.0).context, NodeTag::T_EventTriggerData) }
    }

    /// Each argument as `CAST(... AS text)` gives it, in the server's encoding.
    pub fn arguments_as_text(self) -> Result<Vec<Option<Vec<u8>>>> {
        let mut texts = Vec::new();
        // SAFETY: the call is running, and each argument comes with its own type.
        unsafe {
            let function = (*self.0).flinfo;
            if pg_sys::get_fn_expr_variadic(function) {
                return Err(Error::VariadicArray);
            }
            for (index, cell) in (0..).zip(self.cells()) {
                texts.push(cell.and_then(|value| cast::to_text(value, pg_sys::get_fn_expr_argtype(function, index))));
            }
        }
        Ok(texts)
    }

    pub fn hash_of_arguments(self) -> i32 {
        // SAFETY: each argument comes with its own type.
        unsafe { hash::of_key(self.key_columns().iter().copied().zip(self.cells())) }
    }

    pub fn image_of_arguments(self) -> Vec<u8> {
        // SAFETY: each argument comes with its own type.
        unsafe { hash::image_of_key(self.key_columns().iter().copied().zip(self.cells())) }
    }

    pub(super) fn cells(self) -> impl Iterator<Item = Cell> + 'a {
        // SAFETY: a running call has `nargs` arguments.
        let arguments = unsafe { (*self.0).args.as_slice((*self.0).nargs as usize) };
        arguments.iter().map(|argument| if argument.isnull { None } else { Some(argument.value) })
    }

    /// The type of each argument. The types are looked up at the first call of a query, and kept with the function's
    /// state.
    fn key_columns(self) -> &'a [KeyColumn] {
        // SAFETY: the call is running. Nothing else uses the function's state, which outlives the call.
        unsafe {
            let function = &mut *(*self.0).flinfo;
            let count = (*self.0).nargs as usize;
            if function.fn_extra.is_null() {
                function.fn_extra = look_up_key_columns(function, count).cast();
            }
            std::slice::from_raw_parts(function.fn_extra.cast(), count)
        }
    }
}

/// An array of `count` elements, in the memory of the function's state.
///
/// # Safety
/// The function is that of a running call.
unsafe fn look_up_key_columns(function: &pg_sys::FmgrInfo, count: usize) -> *mut KeyColumn {
    // SAFETY: the function's expression is null or a node, and the array has room for each argument.
    unsafe {
        let arguments = match list::cast::<pg_sys::FuncExpr>(function.fn_expr, NodeTag::T_FuncExpr) {
            Some(expression) => list::pointers::<pg_sys::Node>(expression.args),
            None => Vec::new(),
        };
        assert_eq!(arguments.len(), count, "the types of the arguments are not known");
        let columns = pg_sys::MemoryContextAlloc(function.fn_mcxt, count * size_of::<KeyColumn>()).cast::<KeyColumn>();
        for (index, argument) in arguments.into_iter().enumerate() {
            columns.add(index).write(KeyColumn::new(pg_sys::exprType(argument), pg_sys::exprCollation(argument)));
        }
        columns
    }
}
