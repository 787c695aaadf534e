//! The programs of the `loops` group, in safe Rust with derivatives by hand.

use nalgebra::{Matrix2, Matrix2x4, Matrix4, Vector2, Vector3, Vector4};

pub fn biquad(x: &[f32], b: &[f32], a: &[f32]) -> Vec<f32> {
    let (&[b0, b1, b2], &[a0, a1]) = (b, a) else { panic!("a biquad has five coefficients") };
    let (mut s1, mut s2) = (0.0, 0.0);
    let step = |&x: &f32| {
        let y = b0 * x + s1;
        (s1, s2) = (b1 * x - a0 * y + s2, b2 * x - a1 * y);
        y
    };
    x.iter().map(step).collect()
}

pub fn edit_distance(a: &[u8], b: &[u8]) -> i32 {
    let mut row: Vec<i32> = (0..=b.len() as i32).collect();
    for &letter in a {
        let mut diagonal = row[0];
        row[0] = diagonal + 1;
        for (j, &other) in b.iter().enumerate() {
            let replaced = diagonal + i32::from(letter != other);
            diagonal = row[j + 1];
            row[j + 1] = replaced.min(diagonal.min(row[j]) + 1);
        }
    }
    row[b.len()]
}

pub fn viterbi(moves: &[[f32; 8]], emits: &[[f32; 8]], seen: &[i64]) -> Vec<i64> {
    let mut best = [0.0f32; 8];
    let step = |&symbol: &i64| {
        let (mut next, mut origins) = ([f32::NEG_INFINITY; 8], [0u32; 8]);
        for (from, row) in moves[..8].iter().enumerate() {
            for to in 0..8 {
                let score = best[from] + row[to];
                origins[to] = if score > next[to] { from as u32 } else { origins[to] };
                next[to] = if score > next[to] { score } else { next[to] };
            }
        }
        best = std::array::from_fn(|to| next[to] + emits[symbol as usize][to]);
        origins
    };
    let origins: Vec<_> = seen.iter().map(step).collect();
    let mut state =
        (0..8).fold(0, |state, other| if best[other] > best[state] { other } else { state });
    let mut path = vec![0; seen.len()];
    for (place, origins) in path.iter_mut().zip(&origins).rev() {
        *place = state as i64;
        state = origins[state] as usize;
    }
    path
}

pub fn ode_path(mut s: Vector3<f64>, h: f64, steps: usize) -> Vec<[f64; 3]> {
    let lorenz = |s: Vector3<f64>| {
        Vector3::new(10.0 * (s.y - s.x), s.x * (28.0 - s.z) - s.y, s.x * s.y - 8.0 / 3.0 * s.z)
    };
    let step = |_| {
        let k1 = lorenz(s);
        let k2 = lorenz(s + 0.5 * h * k1);
        let k3 = lorenz(s + 0.5 * h * k2);
        let k4 = lorenz(s + h * k3);
        s += h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4);
        s.into()
    };
    (0..steps).map(step).collect()
}

pub fn bin_counts(x: &[f32], bins: usize) -> Vec<i64> {
    let mut counts = vec![0; bins];
    for &value in x {
        if (0.0..1.0).contains(&value) {
            counts[(value * bins as f32) as usize] += 1;
        }
    }
    counts
}

pub fn extended_kalman(mut x: Vector4<f64>, seen: &[[f64; 2]]) -> Vec<[f64; 4]> {
    let mut p = Matrix4::identity();
    let step = |&z: &[f64; 2]| {
        let (sin, cos) = x.z.sin_cos();
        let moved = x + 0.1 * Vector4::new(x.w * cos, x.w * sin, 0.2, 0.0);
        let mut f = Matrix4::identity();
        (f.m13, f.m14, f.m23, f.m24) = (-0.1 * x.w * sin, 0.1 * cos, 0.1 * x.w * cos, 0.1 * sin);
        p = f * p * f.transpose() + 0.01 * Matrix4::identity();
        let square = moved.xy().norm_squared();
        let range = square.sqrt();
        let expected = Vector2::new(range, moved.y.atan2(moved.x));
        let mut h = Matrix2x4::zeros();
        (h.m11, h.m12) = (moved.x / range, moved.y / range);
        (h.m21, h.m22) = (-moved.y / square, moved.x / square);
        let hp = h * p;
        let innovation: Matrix2<f64> = hp * h.transpose() + 0.1 * Matrix2::identity();
        let gain = (innovation.try_inverse().expect("it is positive definite") * hp).transpose();
        x = moved + gain * (Vector2::from(z) - expected);
        p -= gain * hp;
        x.into()
    };
    seen.iter().map(step).collect()
}

pub fn time_warp(a: &[f32], b: &[f32]) -> f32 {
    let width = b.len() + 1;
    let mut cost = vec![f32::INFINITY; (a.len() + 1) * width];
    cost[0] = 0.0;
    for (i, a) in a.iter().enumerate() {
        for (j, b) in b.iter().enumerate() {
            let at = i * width + j;
            let before = cost[at].min(cost[at + 1]).min(cost[at + width]);
            cost[at + width + 1] = (a - b).abs() + before;
        }
    }
    cost[cost.len() - 1]
}

pub fn sparse_matvec(starts: &[i64], columns: &[i64], values: &[f32], x: &[f32]) -> Vec<f32> {
    let row = |ends: &[i64]| {
        let entries = ends[0] as usize..ends[1] as usize;
        let terms = values[entries.clone()].iter().zip(&columns[entries]);
        terms.map(|(value, &column)| value * x[column as usize]).sum()
    };
    starts.windows(2).map(row).collect()
}

pub fn tridiagonal(lower: &[f64], diagonal: &[f64], upper: &[f64], x: &[f64]) -> Vec<f64> {
    let (mut diagonal, mut x, n) = (diagonal.to_vec(), x.to_vec(), x.len());
    for i in 1..n {
        let factor = lower[i] / diagonal[i - 1];
        diagonal[i] -= factor * upper[i - 1];
        x[i] -= factor * x[i - 1];
    }
    x[n - 1] /= diagonal[n - 1];
    for i in (0..n - 1).rev() {
        x[i] = (x[i] - upper[i] * x[i + 1]) / diagonal[i];
    }
    x
}

pub fn escape_time(points: &[[f64; 2]], most: i32) -> Vec<i32> {
    let steps = |&[a, b]: &[f64; 2]| {
        let (mut x, mut y, mut steps) = (0.0, 0.0, 0);
        while steps < most && x * x + y * y <= 4.0 {
            (x, y) = (x * x - y * y + a, 2.0 * x * y + b);
            steps += 1;
        }
        steps
    };
    points.iter().map(steps).collect()
}

pub fn descent(mut p: Vector4<f64>, steps: usize) -> Vector4<f64> {
    for _ in 0..steps {
        let mut gradient = Vector4::zeros();
        for i in 0..3 {
            let slope = 200.0 * (p[i + 1] - p[i] * p[i]);
            gradient[i] -= 2.0 * p[i] * slope + 2.0 * (1.0 - p[i]);
            gradient[i + 1] += slope;
        }
        p -= 1e-4 * gradient;
    }
    p
}
