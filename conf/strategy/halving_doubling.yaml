# half the chunks at half the distance each step, for any rank count
name: halving_doubling
