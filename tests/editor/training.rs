use shapewise::prelude::*;

mod zoo {
    pub mod inner {
        shapewise::graph! {
            pub const HEADS: usize = 2;
            pub const RATE: f64 = 0.5;

            /// Two weights.
            pub struct Gate<In, Out> { pub open: f32[In, Out], pub shut: f32[Out] }

            impl<In, Out> Gate<In, Out> {
                pub fn fresh() -> Self { Self { open: zeros([In, Out]), shut: zeros([Out]) } }

                pub fn pass<..Lead>(&self, flow: f32[..Lead, In]) -> f32[..Lead, Out] {
                    let gated = matmul(flow, self.open) + self.shut;
                    gated
                }
            }

            /// Squashes softly.
            pub fn squash<Len>(raw: f32[Len]) -> f32[Len] { raw / (1.0 + abs(raw)) }
        }
    }
    shapewise::graph! {
        pub use inner::{Gate, squash as soften};
    }
}

graph! {
    use shapewise::nn::{Embedding, Linear as Dense};
    use shapewise::optim::{Adam, clip_by_global_norm};
    use zoo::inner::{HEADS, RATE};
    use zoo::{Gate, soften};

    const WIDE: usize = HEADS * 8;

    struct Tagger<Words> { table: Embedding<Words, WIDE>, gate: Gate<WIDE, 6>, head: Dense<6, 3> }

    impl<Words> Tagger<Words> {
        fn create(rng: &mut Rng) -> Self {
            let door = Gate::<WIDE, 6>::fresh();
            Tagger { table: Embedding::init(rng), gate: door, head: Dense::init(rng) }
        }

        #[find_nan]
        fn learn<Count>(&mut self, adam: &mut Adam<Tagger<Words>>, ids: i64[Count], tags: i64[Count]) -> f32 {
            let looked = self.table.forward(ids);
            let logits = self.head.forward(self.gate.pass(looked));
            let cost = mean(cross_entropy(logits, tags));
            let mut slopes = grad(cost, self);
            let norm = clip_by_global_norm(&mut slopes, 1.0);
            let places = 3;
            println!("{cost:.places$} for {Count} rows, {} and {other}", norm, other = max(logits));
            assert!(cost < 100.0, "cost {cost} at {}", adam.rate);
            let seen = dbg!(slopes.gate.shut);
            assert_eq!(len(seen), 6);
            let softer = soften(seen);
            adam.step(&mut self, &slopes);
            cost + sum(softer)
        }
    }

    fn descend<Model: Tree>(model: &mut Model, deltas: &Model) {
        for (param, delta) in leaves(&mut model, &deltas) {
            let precision = dtype(param);
            param -= RATE as precision * sign(delta);
        }
    }

    fn odd<Len>(r#type: f32[Len], count: usize, side: dim<Len>) -> f32 {
        let r#match = r#type * 2.0;
        let item = r#match[..count];
        let item = sum(item);
        let item = [item, item];
        let eye2 = eye(side);
        let [height, breadth] = shape(eye2);
        let größe = height + breadth;
        let literal = 2.5;
        let truth = item[0] > literal;
        let mut kept = Vec::new();
        for (index, row) in eye2.iter().enumerate() { kept.push(row * index as f32); }
        let chosen = if truth { stack(kept)[0] } else { r#match };
        sum(chosen) + größe as f32
    }
}

fn main() -> Result<(), shapewise::Error> {
    graph! {
        fn local<Rows>(grid: f64[Rows, 3]) -> f64[Rows] {
            let squares = grid * grid;
            sum(squares, axis = 1)
        }
    }
    let lengths = local(&[[1.0, 2.0, 3.0]])?;
    let mut tagger = Tagger::<U50>::create(&mut shapewise::rand::rng())?;
    let mut optimiser = shapewise::optim::Adam::new(&tagger, 0.1)?;
    let outcome = tagger.learn(&mut optimiser, &[1, 2], &[0, 1])?;
    let copy = tagger.clone();
    descend(&mut tagger, &copy)?;
    println!("{lengths} {outcome} {} {}", odd(&[1.0], 1, 1)?, tagger.gate.shut);
    Ok(())
}
//? hover let ga|ted => f32<Lead, Out>
//? hover let do|or => Gate<16, 6>
//? hover let loo|ked => f32<Count, 16>
//? hover let log|its => f32<Count, 3>
//? hover mut slo|pes => Tagger<Words>
//? hover (&mut self, ad|am => Adam<Tagger<Words>>
//? hover "{co|st:. => f32
//? hover let se|en => f32<6>
//? hover let sof|ter => f32<6>
//? hover = sof|ten(seen => Squashes softly
//? hover gate: Ga|te<WIDE => Two weights
//? hover = gr|ad(cost => grad(
//? hover (par|am, delta) => f32<Dyn>
//? hover (mo|del: &mut => Model
//? hover in lea|ves( => each float tensor
//? hover let r#ma|tch => f32<Len>
//? hover sum(it|em) => f32<
//? hover = it|em[0] => 2
//? hover let ey|e2 => f32<Len, Len>
//? hover let prec|ision => f32
//? hover let lit|eral => f32
//? hover let tr|uth => bool
//? hover mut ke|pt => Vec<f32<Len>>
//? hover (index, r|ow) => f32<Len>
//? hover let cho|sen => f32<Len>
//? hover let squ|ares => f64<Rows, 3>
//? hover let len|gths => Tensor & UInt
//? hover let out|come => f32
//? hover let mut tag|ger => Tagger & UInt
//? definition gate.pa|ss( => fn |pass
//? definition ::fre|sh() => fn |fresh
//? definition slopes.gate.sh|ut => pub |shut
//? definition "{co|st:. => let |cost
//? definition .pla|ces$ => let |places
//? definition {Cou|nt} rows => learn<|Count
//? definition = sof|ten(seen => fn |squash
//? definition sum(it|em) => let |item = r#
//? definition = it|em[0] => let |item = [
//? definition as prec|ision => let |precision
//? definition = HEA|DS => const |HEADS
//? definition = loc|al(& => fn |local
//? definition tagger.le|arn => fn |learn
//? definition Adam<Tag|ger => struct |Tagger
//? definition Embedding<Wo|rds => struct Tagger<|Words
//? rename let pla|ces
//? rename learn<Cou|nt
//? rename mut slo|pes
//? rename let r#ma|tch
//? rename odd<Len>(r#ty|pe
//? rename let grö|ße
//? rename pub sh|ut
//? rename pub struct Ga|te
//? rename struct Tag|ger
//? rename const HEA|DS
//? rename const RA|TE
//? rename const WI|DE
//? rename fn squ|ash
//? rename fn fre|sh
//? rename fn pa|ss
//? rename fn loc|al
//? rename fn desc|end
//? rename descend<Mod|el
//? rename let squ|ares
//? rename pass<..Le|ad
//? rename { tab|le: Embedding<
//? complete adam.step(&mut self, &slopes); => adam.| => step
//? complete adam.rate) => adam.be|) => beta1
//? complete slopes.gate.shut); => slopes.gate.|); => open
//? complete slopes.gate.shut); => slopes.|); => head
//? complete Dense::init(rng) => Dense::| => init
//? complete >::fresh(); => >::fr|; => fresh
//? complete = soften(seen); => = sof| => soften
//? complete soften(seen); => soften(se|); => seen
//? complete soften(seen); => seen.| => relu
//? complete = soften(seen); => = |; => logits
//? complete assert_eq!(len(seen), 6); => assert!(se|) => seen
//? complete assert_eq!(len(seen), 6); => if se| => seen
//? complete assert_eq!(len(seen), 6); => for part in slo| => slopes
//? complete assert_eq!(len(seen), 6); => let typed: f32[Cou|] => Count
//? complete assert_eq!(len(seen), 6); => let typed: Ga| => Gate
//? complete assert_eq!(len(seen), 6); => self.gate.| => pass
//? complete assert_eq!(len(seen), 6); => let _ = 0; asse| => assert_eq
//? complete assert_eq!(len(seen), 6); => let grads = grad(cost, self); grads.gate.| => open
//? complete sum(squares, axis = 1) => sum(squ| , axis = 1) => squares
//? complete gate: Gate<WIDE, 6>, => gate: Gate<WI|, 6>, => WIDE
//? complete gate: Gate<WIDE, 6>, => gate: Ga|, => Gate
//? complete kept.push(row * index as f32); => kept.pu| => push
//? complete tagger.learn(&mut optimiser, &[1, 2], &[0, 1])?; => tagger.le|; => learn
//? edit let places = 3; => let places = 3; let
//? hover let sof|ter => f32<6>
//? edit let places = 3; => let places = 3; if cost >
//? hover let sof|ter => f32<6>
//? rename mut slo|pes
//? edit let places = 3; => let places = 3; for each in
//? hover let sof|ter => f32<6>
//? edit let places = 3; => let places = 3; println!("{cos");
//? hover let sof|ter => f32<6>
//? edit let places = 3; => let places = 3; match cost { };
//? hover let sof|ter => f32<6>
//? edit let places = 3; => let places = 3; let twice = |v| v * 2.0;
//? hover let sof|ter => f32<6>
//? edit let looked = self => let early = ids + let looked = self
//? hover let log|its => f32<Count, 3>
//? edit let looked = self.table.forward(ids); => let looked = self.table.forward(ids)
//? hover let log|its => f32<Count, 3>
//? edit let squares = grid * grid; => let squares = grid * grid; sum(squares).
//? hover let squ|ares => f64<Rows, 3>
//? hover let len|gths => Tensor & UInt
//? edit fn descend< => fn unfinished fn descend<
//? hover let sof|ter => f32<6>
//? rename fn desc|end
//? edit fn descend< => fn unfinished(input: f32[3]) -> fn descend<
//? hover (mo|del: &mut => Model
//? rename fn desc|end
//? edit fn descend< => struct fn descend<
//? rename fn desc|end
//? edit side: dim<Len>) -> f32 => side: dim<Len>) ->
//? hover let r#ma|tch => f32<Len>
//? edit side: dim<Len>) -> f32 => side: dim<Len>) -> f32[Missing]
//? hover let r#ma|tch => f32<Len>
//? edit side: dim<Len>) -> f32 => side: dim<Len>, more: ) -> f32
//? hover let r#ma|tch => f32<Len>
//? edit side: dim<Len>) -> f32 => side: dim<Len>, more: Gat) -> f32
//? hover let r#ma|tch => f32<Len>
//? edit head: Dense<6, 3> } => head: Dense<6, 3>, extra: Den }
//? hover let log|its => f32<Count, 3>
//? rename pub sh|ut
//? edit + self.shut; => + self.shut +;
//? hover let log|its => f32<Count, 3>
//? edit (1.0 + abs(raw)) } => (1.0 + abs(ra)) }
//? hover let sof|ter => f32<6>
//? edit { kept.push(row * index as f32); } => { let part = row * 2.0; kept.push(part * ); }
//? hover let pa|rt => f32<Len>
//? edit { stack(kept)[0] } => { let all = stack(kept); all. }
//? hover let a|ll => f32<
