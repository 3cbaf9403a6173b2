"""Puts the user's custom rules in place of the derivative of their code; see `adjoint.ir.rule_parts`.

While a derivative is taken, the code of a rule is hidden in a foreign call, so that nothing in it is active. That
call's `sources` say on which operands its results depend. Afterwards it is an ordinary call again, which derivatives
further out differentiate like any other.
"""
