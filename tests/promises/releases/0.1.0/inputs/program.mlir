func.func @grow(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = math.exp %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
func.func @double(%x: tensor<24xi32>) -> tensor<24xi32> {
  %y = arith.addi %x, %x : tensor<24xi32>
  return %y : tensor<24xi32>
}
