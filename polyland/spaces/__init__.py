"""The policy space, its moves, and the conversions between the text, the digits and the index of a policy.

================  ====================================  ========================================
conversion        one policy, without numpy             a batch
================  ====================================  ========================================
text to digits    ``Space.parse_digits``                ``letters.LetterParser``
digits to text    ``Space.format_digits``               ``policy_columns.format_policy_column``
digits to index   ``Space.convert_digits_to_index``     ``indexing.convert_digits_to_indices``
index to digits   ``Space.convert_index_to_digits``     ``indexing.convert_indices_to_digits``
================  ====================================  ========================================

The conversions of one policy use Python integers, so they also work in a space of 2^63 policies or more.
``codec.PolicyCodec`` accepts every form in which a user can give policies, and reduces it to these conversions.
"""
