//! The hidden module that holds a block's bodies, kernels and sites. Nothing in it is generic.

use super::body::Body;
use super::text::{joined, rust_type};
use crate::ir::{FunctionId, Graph, Site, Storage, Type};
use crate::plan::Plan;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;

pub(super) struct Module<'g> {
    graph: &'g Graph,
    /// The functions that stay calls.
    callees: &'g [(FunctionId, Plan)],
    /// `#[inline]` for what is to make machine code only where it is used.
    attribute: &'static str,
    kernels: HashMap<String, usize>,
    sites: RefCell<HashMap<String, usize>>,
    items: String,
}

/// What the caller of a function in the hidden module must know of it.
pub(super) struct Written {
    pub results: Vec<Type>,
    /// Whether it, or the copying of its results, may share work among threads.
    pub may_use_threads: bool,
}

impl<'g> Module<'g> {
    pub fn new(graph: &'g Graph, callees: &'g [(FunctionId, Plan)], is_on_demand: bool) -> Self {
        let attribute = "";
        let (kernels, sites, items) = Default::default();
        let mut module = Self { graph, callees, attribute, kernels, sites, items };
        module.set_on_demand(is_on_demand);
        for (id, plan) in callees {
            module.function(&format!("f{}", id.0), plan, false);
        }
        module
    }

    /// Whether what is written next makes machine code only where it is used.
    pub fn set_on_demand(&mut self, is_on_demand: bool) {
        self.attribute = if is_on_demand { "#[inline]" } else { "" };
    }

    /// The name of a constant for this site.
    pub fn site(&self, site: &Site) -> String {
        self.named_site(&site.operation, site)
    }

    /// Likewise for a link in a chain of calls, where a method has its struct's name.
    pub fn call_site(&self, site: &Site) -> String {
        self.named_site(&site.name(), site)
    }

    fn named_site(&self, operation: &str, site: &Site) -> String {
        let caller = site.caller.as_ref().map(|caller| self.call_site(caller));
        let mut sites = self.sites.borrow_mut();
        let next = sites.len();
        format!("S{}", sites.entry(site_value(operation, site, caller)).or_insert(next))
    }

    /// The name of the kernel with this body, which takes that type of `tile`. Equal kernels are written once.
    pub fn kernel(&mut self, tile: &str, body: String) -> String {
        let next = self.kernels.len();
        let id = *self.kernels.entry(body).or_insert_with_key(|body| {
            let _ = writeln!(
                self.items,
                "{} fn k{next}(tile: &mut rt::{tile}<'_>) {{ {body} }}",
                self.attribute
            );
            next
        });
        format!("k{id}")
    }

    /// The types of a callee's parameters and results.
    pub fn callee(&self, id: FunctionId) -> (Vec<Type>, Vec<Type>) {
        let (_, Plan { function, .. }) =
            self.callees.iter().find(|(other, _)| *other == id).expect("every callee is planned");
        let types = |values: &[_]| values.iter().map(|&value| self.graph.type_of(value)).collect();
        (types(&function.body.parameters), types(&function.body.results))
    }

    /// Writes a function. An entry is one that Rust calls.
    pub fn function(&mut self, name: &str, plan: &Plan, is_entry: bool) -> Written {
        let (graph, function, region) = (self.graph, &plan.function, &plan.function.body);
        let mut body = Body::new(graph, self, plan);
        let mut parameters =
            joined(function.sizes.iter().map(|symbol| format!("s{}: i64", symbol.id)));
        for &parameter in &region.parameters {
            let (name, ty) = (body.name(parameter), graph.type_of(parameter));
            let is_small = matches!(Storage::of(&ty), Storage::Small(_));
            let _ = write!(
                parameters,
                "{name}: {}{},",
                if is_small { "&" } else { "" },
                rust_type(&ty)
            );
            if is_small {
                body.referenced.insert(parameter);
            }
        }
        let types: Vec<_> = region.results.iter().map(|&result| graph.type_of(result)).collect();
        let results = body.staged_region(region, &plan.liveness, &types, Some(Default::default()));
        let Body { code, can_fail, calls_kernels, vector_runs, .. } = body;
        let result = joined(types.iter().map(rust_type));
        // A tiny function is inlined, since to pass its arguments and results would double its time.
        let is_tiny = !calls_kernels && vector_runs == 1;
        let attribute = if is_tiny && is_entry { "#[inline]" } else { self.attribute };
        // Without an error type, small results are returned whole. With one they share its bytes, and
        // are copied piece by piece.
        let error = if can_fail.get() { "rt::Error" } else { "::core::convert::Infallible" };
        let _ = writeln!(
            self.items,
            "{attribute} pub(super) fn {name}<'a>({parameters}) -> ::core::result::Result<({result}), {error}> {{ let m = rt::Math::BASELINE; {code} Ok(({results})) }}",
        );
        let has_arrays = types.iter().any(|ty| !Storage::of(ty).is_on_stack());
        Written { results: types, may_use_threads: calls_kernels || has_arrays }
    }

    pub fn finish(mut self) -> String {
        let mut sites: Vec<_> = self.sites.into_inner().into_iter().collect();
        sites.sort_by_key(|(_, id)| *id);
        for (value, id) in sites {
            let _ = write!(self.items, "const S{id}: &rt::Site = &{value};");
        }
        self.items
    }
}

/// `caller` is the name of the constant for its caller.
pub(super) fn site_value(operation: &str, site: &Site, caller: Option<String>) -> String {
    let Site { file, line, is_foreign, .. } = site;
    let caller = caller.map_or("None".into(), |caller| format!("Some({caller})"));
    format!(
        "rt::Site {{ operation: {operation:?}, file: {file:?}, line: {line}, is_foreign: {is_foreign}, \
         caller: ::core::option::Option::{caller} }}"
    )
}
