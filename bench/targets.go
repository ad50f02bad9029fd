package main

func fasterThan(peer string, factor float64) target {
	return target{
		figure: metric{"lastcall ÷ " + peer, 2},
		value:  func(r results) float64 { return r.ratio("lastcall", peer, messageRate) },
		bound:  factor,
	}
}

func ownCeiling(m metric, bound float64) target {
	return target{
		figure: metric{"lastcall's " + m.name, m.decimals},
		value:  func(r results) float64 { return r.median("lastcall", m) },
		bound:  bound,
		atMost: true,
	}
}

func ratioCeiling(peer string, m metric, bound float64) target {
	return target{
		figure: metric{m.name + ", lastcall ÷ " + peer, 2},
		value:  func(r results) float64 { return r.ratio("lastcall", peer, m) },
		bound:  bound,
		atMost: true,
	}
}

func excessCeiling(peer string, m metric, bound float64) target {
	return target{
		figure: metric{m.name + ", lastcall − " + peer, 2},
		value:  func(r results) float64 { return r.median("lastcall", m) - r.median(peer, m) },
		bound:  bound,
		atMost: true,
	}
}
