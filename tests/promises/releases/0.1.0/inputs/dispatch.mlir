// One kernel, y = 2x, whose length is push constant 0. The source promises a multiple of 64 up to 65536;
// a caller can promise more, such as `--hint const0=1024..4096%1024`.
#layout = #hal.pipeline.layout<constants = 1, bindings = [
  #hal.pipeline.binding<storage_buffer, ReadOnly>,
  #hal.pipeline.binding<storage_buffer>
]>
!input = !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>
!output = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?xf32>>

hal.executable.source public @scale {
  hal.executable.export public @double ordinal(0) layout(#layout)
      count(%device: !hal.device, %length: index) -> (index, index, index) {
    %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%length)
    hal.return %x, %y, %z : index, index, index
  }
  builtin.module {
    func.func @double() {
      %c0 = arith.constant 0 : index
      %word = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %raw = arith.index_castui %word : i32 to index
      %hinted = util.assume.int %raw<umin = 64, umax = 65536, udiv = 64> : index
      %n = iree_tensor_ext.dispatch.workload.ordinal %hinted, 0 : index
      %in = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%c0) flags(ReadOnly)
          : !input{%n}
      %out = hal.interface.binding.subspan layout(#layout) binding(1) alignment(64) offset(%c0) : !output{%n}
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [%n], strides = [1]
          : !input{%n} -> tensor<?xf32>
      %empty = tensor.empty(%n) : tensor<?xf32>
      %y = linalg.generic {
        indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]
      } ins(%x : tensor<?xf32>) outs(%empty : tensor<?xf32>) {
      ^bb0(%value: f32, %unused: f32):
        %twice = arith.addf %value, %value : f32
        linalg.yield %twice : f32
      } -> tensor<?xf32>
      iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0], sizes = [%n], strides = [1]
          : tensor<?xf32> -> !output{%n}
      return
    }
  }
}
