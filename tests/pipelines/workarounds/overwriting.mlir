// Programs that update a tensor whose old value is still needed. test_overwriting.py has the right values.
!v = tensor<4xf32>
!p = tensor<2xf32>
!m = tensor<64x64xf32>

func.func @argument(%x: !v, %p: !p) -> !v {
  %r = tensor.insert_slice %p into %x[1] [2] [1] : !p into !v
  return %r : !v
}
func.func @dynamic(%x: tensor<?xf32>, %p: !p) -> (tensor<?xf32>, tensor<?xf32>) {
  %r = tensor.insert_slice %p into %x[1] [2] [1] : !p into tensor<?xf32>
  return %r, %x : tensor<?xf32>, tensor<?xf32>
}
func.func @reshaped(%x: !v, %p: !p) -> (tensor<2x2xf32>, !v) {
  %s = tensor.expand_shape %x [[0, 1]] output_shape [2, 2] : !v into tensor<2x2xf32>
  %r = tensor.insert_slice %p into %s[0, 1] [2, 1] [1, 1] : !p into tensor<2x2xf32>
  return %r, %x : tensor<2x2xf32>, !v
}
func.func @scalar(%x: !v, %total: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %r = linalg.reduce { arith.addf } ins(%x : !v) outs(%total : tensor<f32>) dimensions = [0]
  return %r, %total : tensor<f32>, tensor<f32>
}
func.func @element(%x: !v) -> (!v, !v) {
  %c1 = arith.constant 1 : index
  %nine = arith.constant 9.0 : f32
  %r = tensor.insert %nine into %x[%c1] : !v
  return %r, %x : !v, !v
}
func.func @sorted(%x: !v) -> (!v, !v) {
  %r = iree_linalg_ext.sort dimension(0) ins(%x : !v) outs(%x : !v) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.cmpf ogt, %a, %b : f32
    iree_linalg_ext.yield %c : i1
  } -> !v
  return %r, %x : !v, !v
}
func.func @scattered(%x: !v, %p: !p) -> (!v, !v) {
  %at = arith.constant dense<[3, 0]> : tensor<2xi32>
  %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%p, %at : !p, tensor<2xi32>) outs(%x : !v) {
  ^bb0(%new: f32, %old: f32):
    iree_linalg_ext.yield %new : f32
  } -> !v
  return %r, %x : !v, !v
}
func.func @constant(%p: !p) -> !v {
  %k = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : !v
  %old = tensor.extract_slice %k[1] [2] [1] : !v to !p
  %new = arith.addf %old, %p : !p
  %r = tensor.insert_slice %new into %k[1] [2] [1] : !p into !v
  return %r : !v
}

util.global private @fixed = dense<[1.0, 2.0, 3.0, 5.0]> : !v
util.global private mutable @kept = dense<[1.0, 2.0, 3.0, 6.0]> : !v
util.global private mutable @state = dense<0.0> : !v
func.func @fixed_global(%rows: tensor<4x2xf32>) -> !v {
  %g = util.global.load @fixed : !v
  %r = linalg.reduce { arith.addf } ins(%rows : tensor<4x2xf32>) outs(%g : !v) dimensions = [1]
  return %r : !v
}
func.func @keep(%x: !v) {
  util.global.store %x, @kept : !v
  return
}
func.func @unstored_global(%rows: tensor<4x2xf32>) -> !v {
  %g = util.global.load @kept : !v
  %r = linalg.reduce { arith.addf } ins(%rows : tensor<4x2xf32>) outs(%g : !v) dimensions = [1]
  return %r : !v
}
func.func @returned_global(%rows: tensor<4x2xf32>) -> !v {
  %g = util.global.load @state : !v
  %r = linalg.reduce { arith.addf } ins(%rows : tensor<4x2xf32>) outs(%g : !v) dimensions = [1]
  util.global.store %r, @state : !v
  return %r : !v
}

func.func @carried(%x: tensor<?xf32>, %rows: tensor<?x2xf32>, %n: index) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> tensor<?xf32> {
    %next = linalg.reduce { arith.addf } ins(%rows : tensor<?x2xf32>) outs(%sum : tensor<?xf32>) dimensions = [1]
    scf.yield %next : tensor<?xf32>
  }
  return %r, %x : tensor<?xf32>, tensor<?xf32>
}
func.func @carried_twice(%x: !v, %rows: tensor<4x2xf32>, %n: index) -> (!v, !v) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = arith.addf %x, %x : !v
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %y, %before = %y) -> (!v, !v) {
    %next = linalg.reduce { arith.addf } ins(%rows : tensor<4x2xf32>) outs(%sum : !v) dimensions = [1]
    scf.yield %next, %sum : !v, !v
  }
  return %r#0, %r#1 : !v, !v
}
func.func @from_outside_a_loop(%x: !v, %p: tensor<1xf32>, %n: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = arith.addf %x, %x : !v
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%last = %x) -> !v {
    %next = tensor.insert_slice %p into %y[%i] [1] [1] : tensor<1xf32> into !v
    %sum = arith.addf %next, %last : !v
    scf.yield %sum : !v
  }
  return %r : !v
}
func.func @rotated(%x: !v, %n: index) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %e = tensor.empty() : !v
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%last = %x) -> !v {
    %head = tensor.extract_slice %last[0] [1] [1] : !v to tensor<1xf32>
    %tail = tensor.extract_slice %last[1] [3] [1] : !v to tensor<3xf32>
    %a = tensor.insert_slice %tail into %e[0] [3] [1] : tensor<3xf32> into !v
    %b = tensor.insert_slice %head into %a[3] [1] [1] : tensor<1xf32> into !v
    scf.yield %b : !v
  }
  return %r : !v
}
func.func @until(%x: !v, %rows: tensor<4x2xf32>, %n: index) -> (!v, !v) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.while (%i = %c0, %sum = %x) : (index, !v) -> (!v, index) {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %sum, %i : !v, index
  } do {
  ^bb0(%sum: !v, %i: index):
    %next = linalg.reduce { arith.addf } ins(%rows : tensor<4x2xf32>) outs(%sum : !v) dimensions = [1]
    %j = arith.addi %i, %c1 : index
    scf.yield %j, %next : index, !v
  }
  return %r#0, %x : !v, !v
}
func.func @chosen(%x: !v, %p: !p, %n: index) -> (!v, !v) {
  %c0 = arith.constant 0 : index
  %some = arith.cmpi ne, %n, %c0 : index
  %y = arith.addf %x, %x : !v
  %either = scf.if %some -> !v {
    scf.yield %y : !v
  } else {
    %z = arith.mulf %x, %x : !v
    scf.yield %z : !v
  }
  %r = tensor.insert_slice %p into %either[1] [2] [1] : !p into !v
  return %r, %y : !v, !v
}

func.func @two_results(%x: !v, %rows: tensor<4x2xf32>) -> (!v, !v) {
  %y = util.optimization_barrier %x : !v
  %r:2 = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
    iterator_types = ["parallel", "reduction"]
  } ins(%rows : tensor<4x2xf32>) outs(%y, %y : !v, !v) {
  ^bb0(%a: f32, %sum: f32, %product: f32):
    %s = arith.addf %a, %sum : f32
    %t = arith.mulf %a, %product : f32
    linalg.yield %s, %t : f32, f32
  } -> (!v, !v)
  return %r#0, %r#1 : !v, !v
}
func.func @shifted(%x: !v) -> !v {
  %y = arith.addf %x, %x : !v
  %head = tensor.extract_slice %y[0] [3] [1] : !v to tensor<3xf32>
  %r = tensor.insert_slice %head into %y[1] [3] [1] : tensor<3xf32> into !v
  return %r : !v
}
func.func @read_between(%x: !v, %p: !p) -> (!v, !v) {
  %sum = arith.addf %x, %x : !v
  %y = util.optimization_barrier %sum : !v
  %q = arith.mulf %p, %p : !p
  %z = arith.mulf %y, %y : !v
  %r = tensor.insert_slice %q into %y[1] [2] [1] : !p into !v
  return %r, %z : !v, !v
}
func.func @own_input(%x: !m) -> !m {
  %r = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  return %r : !m
}
func.func @own_transpose(%x: !m) -> !m {
  %r = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]
  } ins(%x : !m) outs(%x : !m) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> !m
  return %r : !m
}
func.func @own_column(%x: !m) -> !m {
  %row = tensor.extract_slice %x[5, 0] [1, 64] [1, 1] : !m to tensor<64xf32>
  %r = tensor.insert_slice %row into %x[0, 9] [64, 1] [1, 1] : tensor<64xf32> into !m
  return %r : !m
}
func.func @own_columns(%x: !m) -> !m {
  %left = tensor.extract_slice %x[0, 0] [64, 63] [1, 1] : !m to tensor<64x63xf32>
  %r = tensor.insert_slice %left into %x[0, 1] [64, 63] [1, 1] : tensor<64x63xf32> into !m
  return %r : !m
}
func.func @own_updates(%x: !v) -> !v {
  %at = arith.constant dense<[1, 2, 3, 0]> : tensor<4xi32>
  %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%x, %at : !v, tensor<4xi32>) outs(%x : !v) {
  ^bb0(%new: f32, %old: f32):
    iree_linalg_ext.yield %new : f32
  } -> !v
  return %r : !v
}

// These ask for a result in an argument's storage.
func.func @output(%x: !v {iree.abi.output = 0 : index}, %p: !p) -> !v {
  %r = tensor.insert_slice %p into %x[1] [2] [1] : !p into !v
  return %r : !v
}
util.func public @output_transposed(%view: !hal.buffer_view) -> !hal.buffer_view {
  %x = hal.tensor.import %view : !hal.buffer_view -> !m
  %e = tensor.empty() : !m
  %t = linalg.transpose ins(%x : !m) outs(%e : !m) permutation = [1, 0]
  %placed = hal.tensor.alias %t : !m to %view : !hal.buffer_view
  %r = hal.tensor.export %placed : !m -> !hal.buffer_view
  util.return %r : !hal.buffer_view
}
util.func public @output_and_old(%view: !hal.buffer_view, %other: !hal.buffer_view) -> (!hal.buffer_view, !hal.buffer_view) {
  %x = hal.tensor.import %view : !hal.buffer_view -> !v
  %y = hal.tensor.import %other : !hal.buffer_view -> !v
  %new = arith.addf %y, %y : !v
  %placed = hal.tensor.alias %new : !v to %view : !hal.buffer_view
  %old = arith.mulf %x, %x : !v
  %r = hal.tensor.export %placed : !v -> !hal.buffer_view
  %s = hal.tensor.export %old : !v -> !hal.buffer_view
  util.return %r, %s : !hal.buffer_view, !hal.buffer_view
}
func.func @output_and_argument(%x: !v {iree.abi.output = 0 : index}) -> (!v, !v) {
  %r = arith.addf %x, %x : !v
  return %r, %x : !v, !v
}
