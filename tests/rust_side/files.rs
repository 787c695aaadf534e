use crate::message;
use shapewise::engine as rt;
use shapewise::half::{bf16, f16};
use shapewise::prelude::*;
use shapewise::{Element, Error, ErrorKind};
use std::fs;
use tempfile::{NamedTempFile, tempdir};

type Vector<T> = Tensor<T, shape![?]>;

#[derive(Clone, Debug, PartialEq)]
struct Model {
    flags: Vector<bool>,
    layers: Vec<Option<(Vector<f64>, bf16)>>,
    steps: [usize; 2],
    tied: u8,
    twin: u8,
}
rt::tree! { impl[] Model[] {
    flags: "a.flags" plain, layers: "layers" plain, steps: "steps" buffer,
    tied: "tied" plain, twin: "tied" packed,
} }

fn model() -> Model {
    let layer = |n: u32| Some(((0..n).map(f64::from).collect(), bf16::ONE));
    let layers = vec![layer(0), None, layer(150_000)];
    Model { flags: vec![true, false, true].into(), layers, steps: [3, 4], tied: 1, twin: 1 }
}

fn file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn safetensors(key: &str, dtype: &str, len: u64, bytes: u64, data: &[u8]) -> Vec<u8> {
    let header =
        format!(r#"{{"{key}":{{"dtype":"{dtype}","shape":[{len}],"data_offsets":[0,{bytes}]}}}}"#);
    with_header(&header, data)
}

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// Writes `elements` in both formats, and reads them back as `To`s.
fn convert<To: Element, From: Element>(elements: &[From]) -> Result<Vec<To>, Error> {
    let (file, tensor) = (file(b""), Vector::from(elements.to_vec()));
    (tensor.clone(),).save_safetensors(&file)?;
    let other = <(Vector<To>,)>::from_safetensors(&file).map(|(tensor,)| tensor);
    tensor.write_npy(&file)?;
    let result = Vector::<To>::read_npy(&file);
    assert_eq!(result.as_ref().ok(), other.as_ref().ok());
    result.map(Vec::from)
}

#[test]
fn floats_convert_to_any_float() {
    let many: Vec<f32> = (0..70_000).map(|i| i as f32 * 0.37 - 9.0).collect();
    let halves: Vec<_> = many.iter().map(|&x| f16::from_f32(x)).collect();
    let brains: Vec<_> = many.iter().map(|&x| bf16::from_f32(x)).collect();
    assert_eq!(convert(&many), Ok(halves.clone()));
    assert_eq!(convert(&many), Ok(brains.clone()));
    assert_eq!(convert(&brains), Ok(brains.clone()));
    assert_eq!(convert(&halves), Ok(halves.iter().map(|x| x.to_f64()).collect()));
    assert_eq!(convert(&[0.1f64, 1e-300]), Ok(vec![0.1f32, 0.0]));
    assert!(message(convert::<i32, _>(&[1.0f32])).contains("it is f32[1], but i32[?] is needed"));
}

#[test]
fn a_finite_float_never_loads_as_infinity() {
    let late: Vec<f32> = (0..2000).map(|i| if i == 1999 { -7e4 } else { f32::INFINITY }).collect();
    assert!(message(convert::<f16, _>(&late)).ends_with("-70000.0, which is too large for f16"));
    assert!(message(convert::<f32, _>(&[1e300])).ends_with("1e300, which is too large for f32"));
    assert!(convert::<f16, _>(&[1e300]).is_err() && convert::<bf16, _>(&[1e39]).is_err());
    assert!(convert::<bf16, _>(&[f32::MAX]).is_err() && convert::<f16, _>(&[bf16::MAX]).is_err());
    // Each limit is half a unit past the greatest finite number.
    let (half_limit, brain_limit) = (65520f32, (2.0 - 1.0 / 256.0) * 2f32.powi(127));
    assert_eq!(convert(&[half_limit.next_down()]), Ok(vec![f16::MAX]));
    assert_eq!(convert(&[brain_limit.next_down()]), Ok(vec![bf16::MAX]));
    assert!(convert::<f16, _>(&[half_limit]).is_err());
    assert!(convert::<bf16, _>(&[brain_limit]).is_err());
    assert_eq!(convert(&[f64::from(f32::MAX).next_up()]), Ok(vec![f32::MAX]));
    assert_eq!(convert(&[f64::NEG_INFINITY]), Ok(vec![f16::NEG_INFINITY]));
}

#[test]
fn npy_types_have_the_names_that_numpy_writes_and_reads() {
    fn descr<T: Element>(element: T) -> String {
        let file = file(b"");
        Vector::from(vec![element]).write_npy(&file).unwrap();
        String::from_utf8_lossy(&fs::read(&file).unwrap()).split('\'').nth(3).unwrap().into()
    }
    assert_eq!([descr(1u8), descr(1i8), descr(true), descr(1i16)], ["|u1", "|i1", "|b1", "<i2"]);

    let read = |descr, data: &[u8]| Vector::<f64>::read_npy(file(&npy(descr, "(1,)", data)));
    let cases: [(&str, &[u8], f64); 8] = [
        ("'<f'", &1.5f32.to_le_bytes(), 1.5),
        ("'>d'", &1.5f64.to_be_bytes(), 1.5),
        ("'float32'", &1.5f32.to_ne_bytes(), 1.5),
        ("'float'", &1.5f64.to_ne_bytes(), 1.5),
        ("u'<f4'", &1.5f32.to_le_bytes(), 1.5),
        ("'B'", &[200], 200.0),
        ("'b'", &[200], -56.0),
        ("'<u1'", &[200], 200.0),
    ];
    for (descr, data, value) in cases {
        assert_eq!(read(descr, data).map(Vec::from), Ok(vec![value]), "{descr}");
    }
    assert_eq!(Vector::read_npy(file(&npy("'?'", "(1,)", &[1]))).map(Vec::from), Ok(vec![true]));
    assert!(message(read("'<l'", &[0; 8])).contains("depends on the machine"));
}

#[test]
fn json_may_begin_with_white_space_or_a_byte_order_mark() {
    let folder = tempdir().unwrap();
    let (index, shard) = (folder.path().join("index.json"), folder.path().join("shard"));
    let (map, plain) = (r#"{"weight_map": {"0": "shard"}}"#, safetensors("0", "U8", 1, 1, &[7]));
    for start in ["", " ", "\r\n\t", "\u{feff}", "\u{feff}\n", &" ".repeat(100)] {
        let len = (start.len() + plain.len() - 9) as u64;
        fs::write(&shard, [&len.to_le_bytes(), start.as_bytes(), &plain[8..]].concat()).unwrap();
        fs::write(&index, format!("{start}{map}")).unwrap();
        for path in [&shard, &index] {
            assert_eq!(Tree::from_safetensors(path), Ok((Vector::from(vec![7u8]),)), "{start:?}");
        }
    }
    let wide = format!("\u{feff}{map}");
    fs::write(&index, Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes))).unwrap();
    assert!(message(<(u8,)>::from_safetensors(&index)).contains("UTF-16"));
}

#[test]
fn integers_convert_only_exactly() {
    assert_eq!(convert(&[0i64, 255]), Ok(vec![0u8, 255]));
    assert_eq!(convert(&[-128i8, 7]), Ok(vec![-128f32, 7.0]));
    assert_eq!(convert(&[i64::MIN, 0, (1 << 24) - 1]), Ok(vec![i64::MIN as f32, 0.0, 16777215.0]));
    assert_eq!(convert(&[1u64 << 63]), Ok(vec![2f64.powi(63)]));
    assert_eq!(convert(&[65504u16]), Ok(vec![f16::MAX]));
    assert!(
        message(convert::<u8, _>(&[1i64, -1])).ends_with("holds -1, which u8 cannot hold exactly")
    );
    assert!(convert::<f32, _>(&[(1 << 24) + 1]).is_err() && convert::<f16, _>(&[1 << 16]).is_err());
    assert!(convert::<f64, _>(&[u64::MAX]).is_err() && convert::<bf16, _>(&[257i16]).is_err());
    assert!(convert::<bool, _>(&[1u8]).is_err() && convert::<u8, _>(&[true]).is_err());
}

#[test]
fn any_byte_but_zero_is_true() {
    let read = Vector::<bool>::read_npy(file(&npy("'|b1'", "(3,)", &[0, 1, 200]))).unwrap();
    assert_eq!(read.as_slice().iter().map(|&b| b as u8).collect::<Vec<_>>(), [0, 1, 1]);
}

#[test]
fn a_saved_struct_loads_back() {
    let file = file(b"");
    model().save_safetensors(&file).unwrap();
    assert_eq!(Model::from_safetensors(&file), Ok(model()));
}

#[test]
fn lists_load_back_with_elements_that_hold_no_tensor() {
    #[track_caller]
    fn round_trip<T: Tree + PartialEq + std::fmt::Debug>(value: T) {
        let file = file(b"");
        value.save_safetensors(&file).unwrap();
        assert_eq!(T::from_safetensors(&file), Ok(value));
    }
    round_trip(vec![Some(1f32), None, None]);
    round_trip(vec![None::<f32>; 3]);
    round_trip(vec![vec![], vec![Some(1u8), None], vec![None], vec![]]);
    round_trip((Some(Vec::<f32>::new()), None::<Vec<f32>>, Some(vec![None::<f32>])));
    round_trip([Some((None::<f32>,)), None, Some((Some(2.0),))]);
    round_trip((vec![(); 2], Some(()), Some(Some(1i64)), None::<Option<i64>>));
    round_trip(Vec::<f32>::new());
}

#[test]
fn a_save_that_would_not_load_back_is_refused() {
    struct Shared(Option<f32>, Vec<f32>, Option<f32>);
    rt::tree! { impl[] Shared[] { 0: "a" plain, 1: "b" plain, 2: "b.1" plain } }
    let file = file(b"old");
    let error = message(Shared(None, vec![1.0], Some(2.0)).save_safetensors(&file));
    assert!(error.contains("`b` has length 1, but would load with length 2"), "{error}");
    let error = message(Shared(None, vec![1.0, 2.0], None).save_safetensors(&file));
    assert!(error.contains("`b.1` is `None`, but would load as `Some`"), "{error}");
    assert!(Some(None::<f32>).save_safetensors(&file).is_err());
    assert!(message(vec![None::<f32>; 70_000].save_safetensors(&file)).contains("at most 65536"));
    assert_eq!(fs::read(&file).unwrap(), b"old");
}

#[test]
fn the_metadata_says_that_weights_have_pytorchs_layout() {
    let file = file(b"");
    (1u8,).save_safetensors(&file).unwrap();
    assert!(fs::read(&file).unwrap()[8..].starts_with(br#"{"__metadata__":{"format":"pt"},"#));
}

#[test]
fn a_failed_save_leaves_the_old_file_and_no_other() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("model");
    fs::write(&path, "old").unwrap();
    let failure = message(Model { twin: 2, ..model() }.save_safetensors(&path));
    assert!(failure.ends_with("two different tensors have the key `tied`"));
    assert!(message(tensor![1].write_npy(folder.path())).ends_with("it is a directory"));
    assert_eq!(tensor![1].write_npy(path.join("x")).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, target) = (tempdir().unwrap(), file(b"old"));
    let link = folder.path().join("link");
    symlink(&target, &link).unwrap();
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    tensor![5].write_npy(&link).unwrap();
    assert_eq!(Vector::read_npy(&target), Ok(Vector::from(vec![5])));
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);
}

#[cfg(unix)]
#[test]
fn saving_follows_a_link_to_a_file_that_is_not_there_yet() {
    let folder = tempdir().unwrap();
    let [link, target, cycle] = ["link", "target", "cycle"].map(|name| folder.path().join(name));
    std::os::unix::fs::symlink("target", &link).unwrap();
    std::os::unix::fs::symlink("cycle", &cycle).unwrap();
    tensor![5].write_npy(&link).unwrap();
    assert_eq!(Vector::read_npy(&target), Ok(Vector::from(vec![5])));
    assert!(tensor![5].write_npy(&cycle).is_err() && link.is_symlink() && cycle.is_symlink());
}

#[test]
fn a_list_is_not_empty_for_having_another_name_in_the_file() {
    let list = file(&safetensors("layers.0", "U8", 1, 1, &[7]));
    let error = message(<(Vec<Vector<u8>>,)>::from_safetensors(&list));
    assert!(error.contains("list `0` has no keys, but `layers.0` is unused"), "{error}");
    let mixed = file(b"");
    (1u8, (), vec![7u8]).save_safetensors(&mixed).unwrap();
    assert!(<(u8, Vec<u8>)>::from_safetensors(&mixed).is_err());
    assert_eq!(<(u8, Option<Vec<u8>>)>::from_safetensors(&mixed), Ok((1, None)));

    let (saved, value) = (file(b""), (Vec::<u8>::new(), vec![7u8]));
    value.save_safetensors(&saved).unwrap();
    assert_eq!(Tree::from_safetensors(&saved), Ok(value));
    // An extra key within a list that is read tells nothing.
    (Vec::<u8>::new(), vec![(7u8, 8u8)]).save_safetensors(&saved).unwrap();
    assert_eq!(Tree::from_safetensors(&saved), Ok((Vec::<u8>::new(), vec![(7u8,)])));
}

#[test]
fn a_misshapen_file_is_told_from_a_damaged_one() {
    let kind = |shape| Vector::<u8>::read_npy(file(&npy("'|u1'", shape, &[0]))).unwrap_err().kind();
    assert_eq!([kind("(1, 1)"), kind("(2,)")], [ErrorKind::Shape, ErrorKind::Format]);
}

#[test]
fn other_kinds_of_file_are_named() {
    let cases: [(&[u8], &str); 5] = [
        (b"", "empty"),
        (b"PK\x03\x04 and the rest of an archive", ".npz"),
        (b"\x80\x04\x95 and the rest", "pickle"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"1.0, 2.0, 3.0\n", "it is not a"),
    ];
    for (bytes, cause) in cases {
        let file = file(bytes);
        for error in
            [message(Vector::<f32>::read_npy(&file)), message(Model::from_safetensors(&file))]
        {
            assert!(
                error.contains(cause) && error.contains(file.path().to_str().unwrap()),
                "{error}"
            );
        }
    }
    assert!(message(Model::from_safetensors(tempdir().unwrap())).ends_with("it is a directory"));
    assert!(!message(Vector::<f32>::read_npy("no\nsuch file")).contains('\n'));
}

#[test]
fn bad_npy_headers_are_refused() {
    let nested = format!("{}{}", "(".repeat(4000), ")".repeat(4000));
    let cases = [
        (npy("'<f4'", "(1000000000000,)", &[0; 4]), "truncated"),
        (npy("'<f4'", "(18446744073709551615,)", &[]), "too large"),
        (npy("'<f4'", "(-1,)", &[]), "damaged"),
        (npy("'<f4'", "(1 0,)", &[0; 40]), "damaged"),
        (npy("'<V2'", "(1,)", &[0; 2]), "bfloat16"),
        (npy("'<f4'", &nested, &[]), "damaged"),
        (npy("[('a', '<f4')]", "(1,)", &[0; 4]), "structured"),
        (npy("'|O'", "(1,)", &[0; 8]), "pickled"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{".to_vec(), "truncated"),
    ];
    for (bytes, cause) in cases {
        let error = message(Vector::<f32>::read_npy(file(&bytes)));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn bad_safetensors_headers_are_refused() {
    let with_length = |length: &str| {
        let header = format!(r#"{{"__metadata__":{{"shapewise.len:":"{length}"}}}}"#);
        [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()
    };
    let cases = [
        (safetensors("0", "F32", 1 << 40, 4 << 40, &[0; 4]), "truncated"),
        (safetensors("0", "F32", 1 << 40, 4, &[0; 4]), "damaged"),
        (safetensors("0", "F32", 1, 4, &[0; 5]), "damaged"),
        (safetensors("0", "F8_E4M3", 1, 1, &[0]), "F8_E4M3"),
        (safetensors("99999999999", "F32", 0, 0, &[]), "numbered up to 99999999999"),
        (safetensors("2", "F32", 0, 0, &[]), "keys `0`, `1` are missing"),
        ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "truncated"),
        (br#"{"weight_map": {"0": "../other"}}"#.to_vec(), "not in its folder"),
        (with_length("99999999999"), "numbered up to 99999999998"),
        (with_length("-1"), "its length in the metadata"),
        (br#"{"hidden_size": 384}"#.to_vec(), "weight_map"),
    ];
    for (bytes, cause) in cases {
        let error = message(Vec::<Vector<f32>>::from_safetensors(file(&bytes)));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_tensors_of_a_safetensors_header_must_cover_its_data() {
    // Only the first tensor is read, and the second is described by `rest`.
    let load = |rest: &str| {
        let first = r#""0":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}"#;
        let bytes = with_header(&format!("{{{rest},{first}}}"), &[7, 8, 0, 0]);
        <(Vector<u8>,)>::from_safetensors_bytes(bytes).map(|(first,)| Vec::from(first))
    };
    let other = |dtype: &str, shape: &str, offsets: &str| {
        format!(r#""b.c":{{"dtype":"{dtype}","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    assert_eq!(load(&other("I16", "[]", "[2,4]")), Ok(vec![7, 8]));
    assert_eq!(load(&other("F4", "[4]", "[2,4]")), Ok(vec![7, 8]));
    for (rest, cause) in [
        (other("U8", "[3]", "[1,4]"), "`b.c` is at offset 1, and not 2"),
        (other("U8", "[1]", "[3,4]"), "`b.c` is at offset 3, and not 2"),
        (other("U8", "[3]", "[2,4]"), "`b.c` is U8[3], which does not fit its offsets [2, 4]"),
        (other("F4", "[4]", "[4,2]"), "does not fit its offsets [4, 2]"),
        (other("U8", "[-2]", "[2,4]"), "integer `-2`"),
        (other("U8", "[2]", "[2,4,4]"), "trailing characters"),
        (other("U8", "[2]", r#"[2,4],"dtype":"I8""#), "duplicate field `dtype`"),
        (other("U8", "[2]", "[2,4]").replace("shape", "size"), "missing field `shape`"),
        (other("U8", "[2]", "[2,4]").replace("b.c", "0"), "it has `0` twice"),
        (other("U8", "[2]", "[2,4]") + r#","__metadata__":{"a":1}"#, "expected a string"),
    ] {
        let found = message(load(&rest));
        assert!(found.contains("the header is damaged") && found.contains(cause), "{found}");
    }
}

#[test]
fn no_cut_or_changed_byte_panics() {
    let formats: [(_, fn(&NamedTempFile) -> bool); 2] = [
        (npy("'<i2'", "(2,)", &[1; 4]), |file| Vector::<f32>::read_npy(file).is_ok()),
        (safetensors("0", "I16", 2, 4, &[1; 4]), |file| {
            <(Vector<f32>,)>::from_safetensors(file).is_ok()
        }),
    ];
    for (bytes, loads) in formats {
        assert!(loads(&file(&bytes)));
        for at in 0..bytes.len() {
            assert!(!loads(&file(&bytes[..at])));
            for byte in [0, b'9', b'\\', b'(', 0xff] {
                loads(&file(&[&bytes[..at], &[byte], &bytes[at + 1..]].concat()));
            }
        }
    }
}

#[test]
fn a_generic_struct_is_saved_as_one_type_and_loaded_as_another() -> Result<(), Error> {
    graph! {
        struct Scale<T: AnyFloat, N> {
            weight: T[N],
            gain: T,
        }
    }
    let file = NamedTempFile::new().unwrap();
    Scale { weight: tensor![0.1f64, 2.0], gain: 0.5 }.save_safetensors(&file)?;
    assert_eq!(Scale::<f64, U2>::from_safetensors(&file)?.weight, tensor![0.1, 2.0]);
    let narrow = Scale::<bf16, Dyn>::from_safetensors(&file)?;
    assert_eq!((narrow.weight[[1]], narrow.gain), (bf16::from_f32(2.0), bf16::from_f32(0.5)));
    Ok(())
}

#[test]
fn safetensors_load_from_memory() -> Result<(), Box<dyn std::error::Error>> {
    let file = tempfile::NamedTempFile::new()?;
    (tensor![1.5f32, 2.0], 7i64).save_safetensors(&file)?;
    let bytes = std::fs::read(&file)?;
    type Pair = (Tensor<f64, shape![2]>, u8);
    assert_eq!(Pair::from_safetensors_bytes(bytes.clone())?, (tensor![1.5, 2.0], 7));
    let error = message(Pair::from_safetensors_bytes(bytes[..bytes.len() - 1].to_vec()));
    assert!(error.starts_with("cannot read these bytes: the file is truncated"), "{error}");
    Ok(())
}
