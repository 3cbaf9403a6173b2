"""The passes from IR to IR. `adjoint.driver.pipeline` has their order."""
