use shapewise::prelude::*;

mod parts {
    shapewise::graph! {
        use shapewise::nn::{LayerNorm, Linear};

        pub const DEPTH: usize = 3;

        pub struct Block<D> { pub norm: LayerNorm<D>, pub dense: Linear<D, D>, pub gain: f32[D] }

        impl<Wide> Block<Wide> {
            /// Adds a correction.
            pub fn residual<Rows>(&self, state: f32[Rows, Wide]) -> f32[Rows, Wide] {
                state + self.dense.forward(self.norm.forward(state)) * self.gain
            }
        }

        pub fn doubled<..Any>(value: f32[..Any]) -> f32[..Any] {
            let twice = value * 2.0;
            twice
        }
    }
}

graph! {
    use parts::{Block, DEPTH, doubled};

    pub struct Stack { blocks: [Block<8>; DEPTH], extra: Option<Block<8>>, pair: (Block<8>, f32[2]) }

    pub struct Summary<N> { lowest: f32[N], highest: f32[N] }

    fn scaled<N>(vector: f32[N], factor: f32) -> f32[N] { vector * factor }

    impl Stack {
        fn run<Batch>(&self, mut signal: f32[Batch, 8]) -> _ {
            for layer in &self.blocks {
                let kept = layer.dense;
                signal = layer.residual(signal) + kept.forward(signal);
            }
            if let Some(last) = &self.extra {
                signal = last.residual(signal);
            }
            let (left, right) = (signal[.., ..2], self.pair.0.gain);
            let joined = concat([signal, signal, zeros([1, 8])], 0);
            let (distinct, _) = unique(argmax(left, axis = 1));
            let rows = [for step in 0..4 { right * (step as f32) }];
            (joined.doubled().mean(axis = 0), distinct, stack(rows))
        }
    }

    fn summarise<N, Wide>(table: f32[N, Wide], picture: f32[1, 3, 4, 4]) -> Summary<Wide> {
        let mut total = 0.0f64;
        while total < 3.0 { total += 1.0; }
        let larger = resize(picture, [8, 8], method = nearest);
        let _ = rearrange(pad(larger, fill([rank(larger), 2], 1), mode = "edge"), "... (h w) -> h ... w", h = 2);
        let max = max(table, axis = 0) + sum(larger) * f32::consts::PI;
        let floor = scaled(min(table, axis = 0), factor = max(max));
        Summary { lowest: floor, highest: max }
    }
}

const COLUMNS: usize = 12;

fn main() -> Result<(), shapewise::Error> {
    let small: Tensor<f32, shape![784, 10]> = Tensor::zeros([784, 10])?;
    let large: Tensor<f32, shape![50257, 28 * 28]> = Tensor::zeros([50257, 784])?;
    let named: Tensor<f32, shape![?, COLUMNS]> = Tensor::zeros([1, 12])?;
    let picture = [[[[0.0; 4]; 4]; 3]; 1];
    let summary = summarise(&small, &picture)?;
    let top = summary.highest;
    explain!(summarise);
    println!("{top} {large} {named}");
    Ok(())
}
//? hover for la|yer => Block<8>
//? hover let ke|pt => Linear<8, 8>
//? hover Some(la|st) => Block<8>
//? hover (le|ft, => f32<Batch, 2>
//? hover let joi|ned => f32<Sum<Prod<2, Batch>, 1>, 8>
//? hover (dis|tinct, => i64<Dyn>
//? hover let ro|ws => [f32<8>; 4]
//? hover for st|ep => i64
//? hover mut to|tal => f64
//? hover let tw|ice => f32<Any>
//? hover state + se|lf => Block<Wide>
//? hover (ta|ble: => f32<N, Wide>
//? hover .me|an( => mean(x & axis
//? hover = m|ax(table => max(x
//? hover layer.res|idual => Adds a correction
//? hover joined.dou|bled => f32[..Any]
//? hover * self.ga|in => f32[D]
//? hover let sm|all => Tensor & UInt
//? hover let la|rge: => Tensor & UInt
//? hover let na|med => Tensor & Dyn & UInt
//? hover let t|op => Tensor & UInt
//? definition layer.res|idual => fn |residual
//? definition layer.de|nse => pub |dense
//? definition pair.0.ga|in => pub |gain
//? definition joined.dou|bled => fn |doubled
//? definition ; DEP|TH] => const |DEPTH
//? definition [Blo|ck<8>; => struct |Block
//? definition Block, DEPTH, dou|bled => fn |doubled
//? definition Summary { low|est: => { |lowest: f32
//? definition fac|tor = max => |factor: f32
//? definition state: f32[Ro|ws => residual<|Rows
//? definition summary.hig|hest => |highest: f32
//? references fn res|idual
//? references mut sig|nal
//? references pub ga|in
//? rename layer.res|idual
//? rename struct Blo|ck
//? rename extra: Option<Blo|ck
//? rename const DEP|TH
//? rename fn dou|bled
//? rename joined.dou|bled
//? rename Block, DEPTH, dou|bled
//? rename summary.hig|hest
//? rename = summ|arise(
//? rename self.blo|cks
//? rename vector * fac|tor
//? rename fac|tor = max
//? rename run<Bat|ch
//? rename for la|yer
//? rename -> Summ|ary
//? complete kept.forward(signal); => kept.| => forward
//? complete kept.forward(signal); => kept.we|; => weight
//? complete last.residual(signal); => last.norm.fo| => forward
//? complete self.pair.0.gain); => self.blocks[0].|); => residual
//? complete let joined = concat([signal, signal, zeros([1, 8])], 0); => let joined = lef| => left
//? complete let joined = concat([signal, signal, zeros([1, 8])], 0); => let joined = left.sum(0).so| => softmax
//? complete let mut total = 0.0f64; => let mut total = 0.0f64; | => picture
//? complete Summary { lowest: floor, => Summary { low|, => lowest
//? complete ; DEPTH] => ; DEP|] => DEPTH
//? complete method = nearest => method = bil| => bilinear
//? complete nn::{LayerNorm, Linear}; => nn::{LayerNorm, Linear, Emb|}; => Embedding
//? edit self.pair.0.gain); => self.pair.0.gain); let half = signal.
//? hover let joi|ned => f32<Sum<Prod<2, Batch>, 1>, 8>
//? hover let ke|pt => Linear<8, 8>
//? rename mut sig|nal
//? definition = summ|arise( => fn |summarise
//? edit let kept = layer.dense; => let kept = layer.dense; let wrong = matmul(signal, signal[.., ..3] +);
//? hover let ro|ws => [f32<8>; 4]
//? definition layer.res|idual => fn |residual
//? complete kept.forward(signal); => kept.| => forward
//? edit while total < 3.0 => while total < limit
//? hover let flo|or => f32<Wide>
//? hover let t|op => Tensor & UInt
//? edit highest: f32[N] } => highest: f32[N], middle }
//? rename let flo|or
//? definition Summary { low|est: => { |lowest: f32
//? edit mut signal: f32[Batch, 8]) => mut signal: f32[Batch, 8], more: )
//? definition layer.res|idual => fn |residual
//? rename mut sig|nal
//? edit use parts::{Block, DEPTH, doubled}; => use parts::{Block, DEPTH, doubled, mis};
//? hover let flo|or => f32<Wide>
//? rename let flo|or
